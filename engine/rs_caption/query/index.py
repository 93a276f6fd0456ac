"""A layer's segments, kept in step with its file."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from rs_caption.query.index_cache import IndexCache
from rs_caption.query.segment import Segment, name_of
from rs_caption.query.tables import Table

log = logging.getLogger(__name__)

MAX_ENCODED_TEXTS = 10_000
_TICK_NS = 2 * 10**9  # of the coarsest file clock, FAT's
_COMPANIONS = (".dbf", ".DBF", ".cpg", ".dat", ".DAT", ".mid", ".MID")


def stamp_of(path: Path) -> str | None:
    """Changes when the layer does. None where the next change might not show in it."""
    own = path.stat()
    facts = [(own.st_mtime_ns, own.st_size, own.st_ctime_ns, own.st_ino)]
    companions = [Path(f"{path.resolve()}-wal"), *map(path.with_suffix, _COMPANIONS)]
    for file in sorted(path.iterdir()) if path.is_dir() else companions:
        with suppress(OSError):
            if (state := file.stat()).st_size:  # a reader makes an empty -wal
                facts.append((state.st_mtime_ns, state.st_size, 0, state.st_ino))
    is_fresh = any(abs(time.time_ns() - modified) < _TICK_NS for modified, *_ in facts)
    return None if is_fresh or path.suffix.lower() == ".vrt" else str(facts)


def segments_of(table: Table, stamp: str | None) -> list[Segment]:
    """`stamp` was taken before any of the file was read. Only the segments that changed are built again."""
    cache = IndexCache(table.identity)
    cached_stamp, names = cache.read_manifest()
    earlier = {name: segment for name in names if (segment := cache.load(name))}
    if stamp and stamp == cached_stamp and len(earlier) == len(names):
        return list(earlier.values())

    known = {key: vector for segment in earlier.values() for key, vector in segment.encoded_texts().items()}
    segments: dict[str, Segment] = {}
    texts: set[str] = set()
    for batch in table.batches():
        if len(segments) == 1:
            log.info("Indexing %s. Later searches are quick until it changes.", table.name)
        if len(texts) <= MAX_ENCODED_TEXTS:
            texts.update(filter(None, batch.sentences()))
        by_meaning = len(texts) <= MAX_ENCODED_TEXTS
        name = name_of(batch, by_meaning=by_meaning)
        segments[name] = earlier.get(name) or cache.store(
            name, Segment.of(batch, known, by_meaning=by_meaning)
        )
        known |= segments[name].encoded_texts()
    if len(texts) > MAX_ENCODED_TEXTS:
        limit = f"{MAX_ENCODED_TEXTS:,}"
        log.warning("%s has over %s different texts, so they are matched by their words.", table.name, limit)
    cache.write_manifest(stamp, list(segments))
    return list(segments.values())
