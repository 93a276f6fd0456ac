"""Writes a layer's chips as files, so that training needs no program that draws their imagery."""

import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from rs_caption.errors import InputError
from rs_caption.jobs.source import Source
from rs_caption.model.digest import digest
from rs_caption.training.data.image import Entry
from rs_caption.training.data.layers import corrected_entries, uncorrected_entries
from rs_caption.training.data.problems import list_lost
from rs_caption.training.data.tables import KEY_COLUMN


def write_chips(layer: Path, folder: Path, drawn: Sequence[Source], uncorrected: int = 200) -> Path:
    """The corrected tiles and a sample of the others; returns their JSON Lines. It draws in this thread."""
    folder.mkdir(parents=True, exist_ok=True)
    corrected = corrected_entries(layer, drawn)
    rows, lost = _write(corrected, folder, True)
    list_lost(lost, len(corrected))
    rows += _write(uncorrected_entries(layer, uncorrected, drawn), folder, False)[0]
    table = folder / f"{layer.stem}.jsonl"
    table.write_text("".join(rows), "utf-8")
    return table


def _write(entries: Sequence[Entry], folder: Path, corrected: bool) -> tuple[list[str], list[str]]:
    rows, lost = [], []
    for entry in entries:
        name = f"{entry.image_id}.png"
        try:
            chip = entry.read()
        except InputError as error:
            lost.append(str(error))
            continue
        Image.fromarray(chip).save(folder / name, compress_level=1)
        key = entry.key or digest(chip.tobytes())
        row = {"image": name, "caption": entry.captions, "corrected": corrected, KEY_COLUMN: key}
        rows.append(json.dumps({**row, "resolution_m": entry.resolution_m}) + "\n")
    return rows, lost
