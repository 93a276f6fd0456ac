"""How far a word that `default` is taught reaches: each of UCM's classes in turn, under an invented name."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from benchmarks.measuring import Report
from benchmarks.quality import SETS, Labelled
from rs_caption.datasets.reading import read_data
from rs_caption.files import digest
from rs_caption.models.captioner import load_captioner
from rs_caption.models.encoders import StoredEncoder
from rs_caption.models.encoders.siglip2 import Siglip2
from rs_caption.models.preprocessing import Pixels
from rs_caption.training.api import train

_WORD, _IMAGES_A_CLASS = "zorvath", 100


def measure_new_words(report: Report, shared: Path, folder: Path) -> None:
    images = read_data([shared / "data" / "ucm"])
    paths = [Path(image.name).resolve() for image in images]
    classes = np.array([(int(path.stem) - 1) // _IMAGES_A_CLASS for path in paths])
    is_training = np.array([image.split == "train" for image in images])
    tiles = [chip for name in SETS for chip in Labelled(shared, folder, name).chips()]
    chips = [*(image.read() for image in images), *(tile.pixels for tile in tiles)]
    resolutions = [*(image.resolution_m for image in images), *(tile.resolution_m for tile in tiles)]
    with _encoding_once():
        for count in (40, 20):
            rng, results = np.random.default_rng(0), []
            for number in tqdm(np.unique(classes), "Teaching", leave=False, disable=None):
                is_own = classes == number
                taught = rng.choice(np.flatnonzero(is_own & is_training), count, replace=False)
                captioner = load_captioner(_taught([paths[place] for place in taught], folder), "cpu")
                captions = captioner.caption(chips, resolutions, sentences=1)
                says, on_map = np.split(
                    np.array([_WORD in one.text.lower() for one in captions]), [len(images)]
                )
                found = np.delete(says, taught)[np.delete(is_own, taught)]
                results.append((found.mean(), says[~is_own].mean(), on_map.sum()))
            _show(report, count, np.array(results), len(tiles))


def _taught(pictures: Sequence[Path], folder: Path) -> Path:
    table = folder / "lessons.jsonl"
    rows = ({"image": str(path), "caption": f"There is a {_WORD}.", "split": "train"} for path in pictures)
    table.write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
    return train([table], folder / "taught", base="default", overwrite=True).folder


@contextmanager
def _encoding_once() -> Iterator[None]:
    """Every taught model has the encoder of `default`."""
    encoder, known = StoredEncoder(Siglip2(), Siglip2().graph()).in_onnx(), {}

    def encode(chip: Pixels) -> list[NDArray[Any]]:
        if (key := digest(chip.tobytes())) not in known:
            known[key] = encoder(chip)
        return known[key]

    with patch.object(StoredEncoder, "in_onnx", return_value=encode):
        yield


def _show(report: Report, count: int, results: NDArray[Any], tiles: int) -> None:
    found, spread, on_map = results.T
    report.at_least(f"Taught from {count}, used on the class's others", found.mean(), 0.8)
    report.figure("  at worst", f"{found.min():.3f}")
    report.figure("  on other classes, and at worst", f"{spread.mean():.3f}, {spread.max():.3f}")
    report.figure("  names that reach no other class", f"{(spread == 0).sum()} of {len(spread)}")
    report.at_most(f"  on {tiles} map tiles, at worst", on_map.max() / tiles, 0.01)
