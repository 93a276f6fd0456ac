"""Tables with an `image` and a `caption` column."""

import math
import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rs_caption.errors import InputError
from rs_caption.training.data.files import file_entry, folder_holding
from rs_caption.training.data.image import Entry
from rs_caption.training.data.rows import IMAGE_COLUMNS, Row, caption_columns
from rs_caption.training.data.splits import split_in_name, split_named

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
KEY_COLUMN = "rscaptionkey"
"""A chip that is written anew for each run keeps its key here."""

_IMAGE_FOLDERS = (".", "images", "Images", "imgs")
_BLANK = ("nan", "na", "n/a", "#n/a", "null")  # as pandas, R and spreadsheets write it
_FALSE = ("false", "0", "no")


def read_table(path: Path, rows: Iterable[Row], corrected: bool = True) -> list[Entry]:
    """Without `corrected`, it gives the rows that say they are not: imagery that no one has described."""
    wanted = [row for row in rows if (_text(row[1].get("corrected")).lower() in _FALSE) != corrected]
    names = [_image_name(*row) for row in wanted]
    folder = folder_holding(names, (path.parent / name for name in (*_IMAGE_FOLDERS, path.stem)))
    home = os.path.join(folder.absolute(), "").replace("\\", "/")  # noqa: PTH118
    own_split = split_of_part(path)
    entries: dict[str, Entry] = {}
    for name, (where, cells) in zip(names, wanted, strict=True):
        group = os.path.normcase(name.removeprefix(home))
        if group not in entries:
            entries[group] = file_entry(folder, name, len(entries), name.removeprefix(home).casefold())
        entry, split = entries[group], split_named(_text(cells.get("split"))) or own_split
        if entry.split and split not in ("", entry.split):
            raise InputError(
                f'{where} puts {name} in "{split}", but an earlier row put it in "{entry.split}". '
                "Give all the rows of an image one split, or delete the column."
            )
        entry.split = entry.split or split
        entry.key = _text(cells.get(KEY_COLUMN)) or entry.key
        entry.written += _captions(cells)
        entry.resolution_m = _resolution(where, _text(cells.get("resolutionm"))) or entry.resolution_m
    return list(entries.values())


def split_of_part(path: Path) -> str:
    """test.csv is a test split if it lies beside train.csv. Alone, the name says little."""
    named = {split_in_name(other) for other in path.parent.glob(f"*{path.suffix}")} - {""}
    return split_in_name(path) if len(named) > 1 else ""


def _image_name(where: str, cells: dict[str, Any]) -> str:
    # Windows' "Copy as path" adds quotation marks.
    name = _text(next(cells[column] for column in IMAGE_COLUMNS if column in cells)).strip('"')
    if not name:
        raise InputError(f"{where} names no image. Fill in its file's name, or delete the row.")
    return posixpath.normpath(name.replace("\\", "/"))


def _captions(cells: dict[str, Any]) -> list[str]:
    """A row may leave some of several caption columns blank."""
    values = [cells[name] for name in caption_columns(cells)]
    texts = [_text(text) for value in values for text in (value if isinstance(value, list) else [value])]
    return [*filter(None, texts)] or [""]


def _resolution(where: str, text: str) -> float | None:
    if not text:
        return None
    with suppress(ValueError):
        if 0 < (metres := float(text.removesuffix("m").replace(",", "."))) < math.inf:
            return metres
    raise InputError(f'{where}: resolution_m should be metres a pixel, such as 0.5, not "{text[:40]}".')


def _text(cell: object) -> str:
    text = "" if cell is None else str(cell).strip()
    return "" if text.lower() in _BLANK else text
