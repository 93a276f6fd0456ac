"""How often `--locate` lands on the object, in crops of NWPU VHR-10."""

import re
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from benchmarks.measuring import Report
from rs_caption.search.locating import directions_of, enlarged, fits_of
from rs_caption.search.parsing import parse

CLASSES = (
    *("plane", "ship", "storage tank", "baseball diamond", "tennis court"),
    *("basketball court", "running track", "harbour", "bridge", "car"),
)
"""In the order of the data set's numbers, which start at 1."""
_CROPS_A_CLASS, _LEAST_SIDE, _OBJECTS_A_SIDE = 30, 224, 3


def measure_locating(report: Report, data: Path) -> None:
    boxes = {
        file.stem: np.array(re.findall(r"\d+", file.read_text()), int).reshape(-1, 5)
        for file in sorted(data.glob("ground_truth/*.txt"))
    }
    rng, hits, chances = np.random.default_rng(0), [], []
    for number, name in enumerate(tqdm(CLASSES, "Locating", leave=False, disable=None), 1):
        directions = directions_of(parse(name), [])
        own = {stem: each[each[:, 4] == number, :4] for stem, each in boxes.items() if number in each[:, 4]}
        for stem in rng.choice(list(own), _CROPS_A_CLASS):
            pixels = np.asarray(Image.open(data / "positive_image_set" / f"{stem}.jpg").convert("RGB"))
            is_object = np.zeros(pixels.shape[:2], bool)
            for left, top, right, bottom in own[stem]:
                is_object[top:bottom, left:right] = True
            window = _window_round(rng.choice(own[stem]).tolist(), pixels.shape, rng)
            heat = enlarged(fits_of(pixels[window], directions))
            is_on = np.asarray(Image.fromarray(is_object[window]).resize(heat.shape))
            hits.append(is_on.flat[heat.argmax()])
            chances.append(is_on.mean())
    report.figure(f"Of {len(hits)} crops, the share located", f"{np.mean(hits):.3f}")
    report.figure("  by chance", f"{np.mean(chances):.3f}")


def _window_round(box: list[int], shape: tuple[int, ...], rng: np.random.Generator) -> tuple[slice, ...]:
    """A square with the box at a random place in it."""
    left, top, right, bottom = box
    side = min(max(_LEAST_SIDE, _OBJECTS_A_SIDE * max(right - left, bottom - top)), *shape[:2])
    starts = np.clip(rng.uniform([bottom - side, right - side], [top, left]), 0, np.array(shape[:2]) - side)
    return tuple(slice(start, start + side) for start in starts.astype(int))
