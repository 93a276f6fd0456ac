"""The scores of each model, of `default` in float32, and of SmolVLM, on labelled tiles."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

import rs_caption
from benchmarks.measuring import Report, run_peer
from rs_caption.models.captioner import load_captioner
from rs_caption.models.encoders import StoredEncoder
from rs_caption.models.encoders.siglip2 import WIDTH, Siglip2
from rs_caption.models.preprocessing import Pixels, prepared
from rs_caption.pipeline.plan import Plan
from rs_caption.pipeline.request import Request
from rs_caption.raster.canvas import Chip
from rs_caption.raster.chips import read_chips

SETS = ("truth", "sites", "world")
_SMOLVLM_TILES = slice(None, None, 3)  # it is slow
_NOISE_DRAWS = 3


class Labelled:
    """One set of tiles in `data`, and the scorers in `tools`."""

    def __init__(self, shared: Path, folder: Path, name: str = "world") -> None:
        sys.path.append(str(shared / "tools"))
        self._truth, self._search_truth = map(import_module, ("truth", "search_truth"))
        data, self._folder = shared / "data" / name, folder / name
        self._rasters = sorted([*data.glob("*.tif"), *data.glob("naip/*.tif")])
        self._polygons = data / "labels.geojson"
        self._folder.mkdir(exist_ok=True)
        self.labels = self._truth.read_labels(self._polygons)

    def chips(self) -> list[Chip]:
        """In the labels' order."""
        plan = Plan(Request(self._rasters, self._folder / "unwritten.gpkg", polygons=self._polygons))
        blocks = ((work.scene, block.tiles) for work in plan.works for block in work.blocks())
        found = {chip.tile.feature: chip for block in blocks for chip in read_chips(*block)}
        return [found[number] for number in range(len(self.labels))]

    def score_model(self, model: str, name: str) -> dict[str, float]:
        layer = self._folder / f"{name}.gpkg"
        options: dict[str, Any] = {"model": model, "device": "cpu", "progress": "none"}
        rs_caption.caption(self._rasters, layer, polygons=self._polygons, **options)
        found = self._search_truth.precisions(
            self.labels, lambda query: list(rs_caption.search(layer, query, top=len(self.labels)).label_id)
        )
        scores = self._truth.score(self.labels, self._truth.read_captions(layer))
        return _of_captions(scores) | self._search_truth.means(found)

    def captions(self, name: str) -> list[str]:
        """Those of a model that has been scored, in the labels' order."""
        said = self._truth.read_captions(self._folder / f"{name}.gpkg")
        return [said[label["label_id"]][0] for label in self.labels]

    def score_captions(self, captions: Sequence[str], tiles: slice) -> dict[str, float]:
        labels = self.labels[tiles]
        said = {label["label_id"]: (text, 0) for label, text in zip(labels, captions, strict=True)}
        return _of_captions(self._truth.score(labels, said))


def measure_truth(report: Report, shared: Path, folder: Path) -> None:
    """The model card's figures."""
    sets = {name: Labelled(shared, folder, name) for name in SETS}
    for model, name in product(("default", "fast"), sets):
        _show(report, f"{model} on {name}", sets[name].score_model(model, f"{model}-truth"))
    chips = [chip for labelled in sets.values() for chip in labelled.chips()]
    report.at_least("Captions that stay under one grey level of noise", _steady_share(chips), 0.8)


def _steady_share(chips: Sequence[Chip]) -> float:
    captioner, resolutions = load_captioner("default", "cpu"), [chip.resolution_m for chip in chips]
    draws = [[chip.pixels for chip in chips]]
    for rng in map(np.random.default_rng, range(_NOISE_DRAWS)):
        draws.append([(x + rng.integers(-1, 2, x.shape)).clip(0, 255).astype(np.uint8) for x in draws[0]])
    texts = np.array([[one.text for one in captioner.caption(draw, resolutions)] for draw in draws])
    return float((texts[1:] == texts[0]).mean())


def measure_quality(report: Report, shared: Path, folder: Path, peer_python: str | None) -> None:
    """`common` and `rare` are the R-precisions of search."""
    world = Labelled(shared, folder)
    default, fast = (_show(report, model, world.score_model(model, model)) for model in ("default", "fast"))
    report.at_least("  true", fast["true"], 0.9)
    report.at_most("  telling lost against default", default["telling"] - fast["telling"], 0.08)
    alike = world.score_captions(world.captions("default")[_SMOLVLM_TILES], _SMOLVLM_TILES)
    _show(report, "default, on SmolVLM's tiles", alike)
    if not peer_python:
        report.skipped("default in float32", "it needs --peer-python")
        return
    chips = [prepared(chip.pixels, Siglip2.input_size) for chip in world.chips()]
    with _in_float32(report, chips, peer_python):
        exact = _show(report, "default in float32", world.score_model("default", "float32"))
    for score, most in {"telling": 0.02, "common": 0.03, "rare": 0.03}.items():
        report.at_most(f"  {score} lost to int8, pruning and merging", exact[score] - default[score], most)


def measure_smolvlm(report: Report, shared: Path, folder: Path, peer_python: str) -> None:
    world = Labelled(shared, folder)
    chips = [chip.pixels for chip in world.chips()[_SMOLVLM_TILES]]
    captions = run_peer(peer_python, "smolvlm-bfloat16", chips)["captions"]
    _show(report, "SmolVLM-256M", world.score_captions(captions.tolist(), _SMOLVLM_TILES))


@contextmanager
def _in_float32(report: Report, chips: Sequence[Pixels], peer_python: str) -> Iterator[None]:
    """The engine gets the peer's features of these chips in place of its own."""
    exact = run_peer(peer_python, "siglip2-features", chips)
    places, cosines = {chip.tobytes(): place for place, chip in enumerate(chips)}, []
    own = StoredEncoder(Siglip2(), Siglip2().graph()).in_onnx()

    def encode(chip: Pixels) -> list[NDArray[Any]]:
        place = places[chip.tobytes()]
        cosines.append(own(chip)[1][0, :WIDTH] @ exact["embeddings"][place, :WIDTH])
        return [exact[name][None, place] for name in ("regions", "embeddings")]

    with patch.object(StoredEncoder, "in_onnx", return_value=encode):
        yield
    report.figure("  the embeddings' mean cosine with int8's", f"{np.mean(cosines):.3f}")


def _of_captions(scores: dict[str, float]) -> dict[str, float]:
    shown = "true", "telling", "invented", "coverage", "auroc"
    return {name: scores[name] for name in shown if name in scores}


def _show(report: Report, name: str, scores: dict[str, float]) -> dict[str, float]:
    report.figure(name, "  ".join(f"{key} {value:.3f}" for key, value in scores.items()))
    return scores
