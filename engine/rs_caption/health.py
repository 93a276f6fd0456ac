"""Check an installation, and say what to do about each problem."""

import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module, metadata
from typing import Literal

from rs_caption.cache import cache_folder
from rs_caption.errors import RsCaptionError

LIBRARIES = ("numpy", "onnxruntime", "rasterio", "pyproj", "pyogrio", "geopandas")
EXTRAS = {"torch": "torch", "evaluate": "pycocoevalcap", "dask": "distributed", "parquet": "pyarrow"}


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    status: Literal["ok", "note", "problem"] = "ok"


def examine(model: str) -> Iterator[Finding]:
    """Nothing is downloaded."""
    yield Finding("rs-caption", metadata.version("rs-caption"))
    yield Finding("Python", f"{platform.python_version()} on {platform.platform(terse=True)}")
    libraries = [_library(name) for name in LIBRARIES]
    yield from libraries
    if any(finding.status == "problem" for finding in libraries):
        return
    yield from map(_extra, EXTRAS)
    yield _tried(
        "projections", _projections, "Unset PROJ_DATA and PROJ_LIB, which may name another program's data"
    )
    yield (cache := _tried("cache", _cache, "Set RS_CAPTION_CACHE to a folder that you can write to"))
    yield from _devices()
    if cache.status == "ok":
        yield from _model(model)


def _library(name: str) -> Finding:
    advice = f"Run: pip install --force-reinstall {name}"
    if name == "onnxruntime" and platform.system() == "Windows":
        advice = "Install the Microsoft Visual C++ Redistributable"
    return _tried(name, lambda: import_module(name).__version__, advice)


def _extra(extra: str) -> Finding:
    try:
        return Finding(f"extra: {extra}", f"{EXTRAS[extra]} {metadata.version(EXTRAS[extra])}")
    except metadata.PackageNotFoundError:
        return Finding(f"extra: {extra}", f'not installed; if you need it: pip install ".[{extra}]"', "note")


def _projections() -> str:
    import rasterio

    rasterio.CRS.from_epsg(32633)
    return f"GDAL {rasterio.__gdal_version__}, PROJ {rasterio.__proj_version__}"


def _cache() -> str:
    folder = cache_folder("encoders").parent
    with tempfile.TemporaryFile(dir=folder):
        return str(folder)


def _devices() -> Iterator[Finding]:
    from rs_caption.model.devices import find_gpus

    gpus = find_gpus()
    for gpu in gpus:
        yield Finding(gpu.label, gpu.problem, "note") if gpu.problem else Finding(gpu.label, gpu.device)
    yield Finding("device", next((gpu.device for gpu in gpus if not gpu.problem), "cpu"))


def _model(model: str) -> Iterator[Finding]:
    import numpy as np

    from rs_caption.model import hub, load_captioner, read_card

    for file in hub.PRETRAINED:
        if file.path.is_file():
            yield _tried(file.local_name, lambda file=file: str(hub.fetch(file)), "")  # type: ignore[misc]
        else:
            advice = f"it is fetched on first use. Offline, save {file.url} as {file.path}"
            yield Finding(file.local_name, f"not here yet; {advice}", "note")

    def trial() -> str:
        card = read_card(model)
        if not hub.backbone_file(card.backbone.repo).path.is_file():
            return f"{card.name} ({card.digest}); not run, for want of its backbone"
        captioner = load_captioner(model)
        captioner.caption([np.zeros((224, 224, 3), np.uint8)])
        return f"{card.name} ({card.digest}) captions a test chip on {captioner.device}"

    yield _tried("model", trial, "Install RS Caption again")


def _tried(subject: str, check: Callable[[], str], advice: str) -> Finding:
    try:
        return Finding(subject, check())
    except RsCaptionError as error:
        return Finding(subject, str(error), "problem")
    except Exception as error:  # a broken installation can raise anything
        return Finding(subject, f"{' '.join(str(error).split())}. {advice}.", "problem")
