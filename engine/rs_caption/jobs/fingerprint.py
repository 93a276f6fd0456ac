"""Telling, cheaply, whether a raster is one that was seen before."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rasterio.errors import RasterioError
from rasterio.windows import Window

from rs_caption.jobs.source import Source, digest_of, is_remote
from rs_caption.raster.datasets import opened
from rs_caption.raster.storage import locate

_SAMPLE_BYTES = 2**16
_SAMPLES = 16
_MADE_BY_VIEWERS = (".aux.xml", ".ovr", ".aux", ".rrd")


@dataclass(frozen=True)
class Fingerprint:
    content: str
    """From samples of the bytes, so it survives a move or a copy."""
    version: str
    """Differs after any change. For a large file, a new modification time counts as one."""
    files: tuple[str, ...] = ()
    """On disk: the raster, and what it depends on, such as a world file or a VRT's members."""
    status: str = ""
    """Their sizes and times. While these stay the same, the files are not read."""

    @property
    def is_current(self) -> bool:
        return bool(self.files) and _status(self.files) == self.status


def take_fingerprint(source: Source) -> Fingerprint:
    if not source.is_local:
        content = digest_of(source.locations if source.scene else [*map(_sample_remote, source.locations)])
        return Fingerprint(content, content)
    files = tuple(dict.fromkeys(file for location in source.locations for file in _files_of(location)))
    status = _status(files)
    samples = [_sample_file(Path(file), _SAMPLES if index < 4 else 1) for index, file in enumerate(files)]
    content = digest_of([digest for digest, _ in samples])
    was_read_whole = all(is_whole for _, is_whole in samples)
    return Fingerprint(content, content if was_read_whole else digest_of(content, status), files, status)


def _files_of(location: str) -> list[str]:
    with opened(*locate(location)) as dataset:
        others = [name for name in dataset.files[1:] if not name.lower().endswith(_MADE_BY_VIEWERS)]
    return [location, *(name for name in others if not is_remote(name) and Path(name).is_file())]


def _status(files: Sequence[str]) -> str:
    try:
        return digest_of([(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)])
    except OSError:
        return ""


def _sample_file(path: Path, samples: int) -> tuple[str, bool]:
    size = path.stat().st_size
    is_whole = size <= samples * _SAMPLE_BYTES
    step = _SAMPLE_BYTES if is_whole else (size - _SAMPLE_BYTES) // max(1, samples - 1)
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(samples):
            file.seek(index * step)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest(), is_whole


def _sample_remote(location: str) -> str:
    """The header, the sizes of compressed blocks across the image, and the pixels at its centre."""
    with opened(*locate(location)) as dataset:
        block_height, block_width = dataset.block_shapes[0]
        rows, columns = (dataset.height - 1) // block_height, (dataset.width - 1) // block_width
        places = [f"{columns * step // 4}_{rows * step // 4}" for step in range(5)]
        items = [f"BLOCK_{fact}_{place}" for place in places for fact in ("OFFSET", "SIZE")]
        layout = [dataset.get_tag_item(item, "TIFF", bidx=1) for item in items]
        header = dataset.shape, dataset.dtypes, tuple(dataset.transform), sorted(dataset.tags().items())
        pixels = b""
        with suppress(RasterioError):  # one bad block is reported when its tiles are read
            pixels = dataset.read(1, window=Window(dataset.width // 2, dataset.height // 2, 32, 32)).tobytes()
    return digest_of(header, layout, pixels)
