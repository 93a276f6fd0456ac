"""A frozen encoder's features, computed once and kept on disk, so that a laptop can train."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rs_caption.model.chips import Chip
from rs_caption.model.devices import usable_cores
from rs_caption.model.digest import digest
from rs_caption.model.encoders import StoredEncoder
from rs_caption.training.progress import track
from rs_caption.training.store import open_store

Drawing = partial[Chip]
"""A call that makes a prepared chip. Its function's name and its arguments are the key to its features."""

CHIPS_AT_ONCE = 64


class Features:
    """Read a batch at a time, so that a data set need not fit in memory."""

    def __init__(
        self, drawings: Sequence[Drawing], encoder: StoredEncoder, work: Path, gpu: str | None = None
    ) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self._backbone, self._keys = encoder.backbone, list(map(_key, drawings))
        path = work / f"features-{encoder.digest}.sqlite"
        self._store = open_store(path, "features (key TEXT PRIMARY KEY, regions BLOB, summary BLOB)")
        weakref.finalize(self, self._store.close)
        known = {key for (key,) in self._store.execute("SELECT key FROM features")}
        if missing := {key: d for key, d in zip(self._keys, drawings, strict=True) if key not in known}:
            encoded = track(_encoded(list(missing.values()), encoder, gpu), "Encoding", len(missing))
            for parts, key in zip(encoded, missing, strict=True):
                blobs = (part.astype(np.float16).tobytes() for part in parts)
                self._store.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", [key, *blobs])

    def regions(self, rows: Iterable[int]) -> NDArray[np.float16]:
        regions = self._read("SELECT regions FROM features WHERE key = ?", rows)
        return regions.reshape(-1, self._backbone.regions_a_side**2, self._backbone.region_size)

    def summary(self, rows: Iterable[int]) -> NDArray[np.float16]:
        summary = self._read("SELECT summary FROM features WHERE key = ?", rows)
        return summary.reshape(-1, self._backbone.summary_size)

    def _read(self, query: str, rows: Iterable[int]) -> NDArray[np.float16]:
        blobs = (self._store.execute(query, [self._keys[row]]).fetchone()[0] for row in rows)
        return np.frombuffer(bytearray().join(blobs), np.float16)


def drawn(drawings: Iterable[Drawing]) -> torch.Tensor:
    """Their chips as one batch. It uses every core, since one reader would keep a GPU waiting."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        return torch.from_numpy(np.stack(list(pool.map(lambda drawing: drawing(), drawings))))


def _encoded(
    drawings: Sequence[Drawing], encoder: StoredEncoder, gpu: str | None
) -> Iterator[Sequence[NDArray[Any]]]:
    """On the CPU they come from the graph that ships, so the heads learn its rounding too."""
    batches = (drawings[start : start + CHIPS_AT_ONCE] for start in range(0, len(drawings), CHIPS_AT_ONCE))
    if gpu is None:
        graph = encoder.in_onnx()
        with ThreadPoolExecutor(usable_cores()) as pool:
            for batch in batches:
                yield from pool.map(lambda drawing: graph(drawing()), batch)
        return
    network = encoder.in_torch(torch.device(gpu), torch.float32)
    for batch in batches:
        with torch.inference_mode():
            parts = [part.cpu().numpy() for part in network(drawn(batch).to(gpu))]
        yield from zip(*parts, strict=True)


def _key(drawing: Drawing) -> str:
    return digest(f"{drawing.func.__name__}{drawing.args}".encode())
