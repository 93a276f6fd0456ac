"""The rows of a CSV or JSON Lines file, as a spreadsheet saves it or a person types it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from rs_caption.errors import InputError

Row = tuple[str, dict[str, Any]]
"""Where it is, for messages, and its cells by the names of their columns."""

# In order of preference.
IMAGE_COLUMNS = (
    "image",
    "images",
    "imagepath",
    "imagefile",
    "imagename",
    "filename",
    "filepath",
    "file",
    "path",
)
_CAPTION_COLUMNS = (r"captions?\d*", r"sentences?\d*", "text", "description")
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20


def column_name(written: str) -> str:
    return re.sub(r"[\W_]", "", written.casefold())


def caption_columns(names: Iterable[str]) -> list[str]:
    names = list(names)
    found = ([name for name in names if re.fullmatch(pattern, name)] for pattern in _CAPTION_COLUMNS)
    return next(filter(None, found), [])


def decoded(path: Path, content: bytes) -> str:
    text = charset_normalizer.from_bytes(
        content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if text is None or "\0" in str(text):
        raise InputError(f'{path} is not a caption set or a caption layer. Save a table as "CSV UTF-8".')
    return str(text).lstrip("\ufeff")


def json_rows(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            where = f"{path}, line {number}"
            try:
                yield _object_row(where, json.loads(line))
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise InputError(f"{where} is not valid JSON ({reason}). Give one object a line.") from error


def array_rows(path: Path, text: str) -> Iterator[Row]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    return (_object_row(f"{path}, item {number}", item) for number, item in enumerate(items, 1))


def _object_row(where: str, value: object) -> Row:
    cells = {column_name(name): cell for name, cell in value.items()} if isinstance(value, dict) else {}
    if not cells.keys() & IMAGE_COLUMNS:
        raise InputError(f'{where} should be an object such as {{"image": "a.jpg", "caption": "…"}}.')
    return where, cells


def csv_rows(path: Path, text: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    header_line, delimiter, names = _header(path, lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {header_line + 1}"
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells and [*map(column_name, cells)] != names:  # joined files repeat their header
                yield where, _by_column(where, names, cells, delimiter)
            where = f"{path}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where} cannot be read ({error}). Check its quotation marks.") from error


def _header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _LINES_BEFORE_HEADER), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
            names = [*map(column_name, cells)]
            while names and not names[-1]:
                names.pop()
            if {*names} & {*IMAGE_COLUMNS} and caption_columns(names):
                return number, delimiter, names
    raise InputError(f"{path} has no header row with the columns `image` and `caption`. Add one.")


def _by_column(where: str, names: list[str], cells: list[str], delimiter: str) -> dict[str, Any]:
    if len(cells) > len(names):
        if caption_columns(names) != names[-1:] or delimiter != ",":
            raise InputError(f'{where} has more cells than the header. Put a caption in "quotation marks".')
        cells[len(names) - 1 :] = [", ".join(cells[len(names) - 1 :])]  # typed, so not quoted
    row: dict[str, Any] = {}
    for name, cell in zip(names, cells, strict=False):
        if name.startswith("caption"):  # several columns may share the name
            row.setdefault(name, []).append(cell)
        else:
            row.setdefault(name, cell)
    return {**dict.fromkeys(names), **row}
