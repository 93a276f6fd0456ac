"""Finds what a file or folder holds, and lists its images without reading their pixels."""

import json
from collections.abc import Sequence
from pathlib import Path

from rs_caption.errors import InputError
from rs_caption.training.data import rows
from rs_caption.training.data.files import read_index
from rs_caption.training.data.image import Entry
from rs_caption.training.data.published import read_published
from rs_caption.training.data.splits import TRAIN, VALIDATION, assign_splits, fill_split
from rs_caption.training.data.tables import TABLE_SUFFIXES, read_table, split_of_part


def list_data(locations: Sequence[Path], protocol: str = "official", hold_out: bool = True) -> list[Entry]:
    """In the data's own order, each with a split."""
    everything, given = [], []
    for location in locations:
        entries = [entry for index in index_files(location) for entry in _entries(index)]
        if not entries:
            raise InputError(f"{location} lists no images. Name a data set that has some.")
        given += [entry for entry in entries if entry.split]
        if hold_out or protocol != "official":
            assign_splits(entries, protocol)  # one by one, so that `evaluate` finds the same splits
        for entry in entries:
            entry.split = entry.split or TRAIN
        everything += entries
    if hold_out:
        fill_split(everything, VALIDATION, given)
    return everything


def list_uncorrected(location: Path, count: int) -> list[Entry]:
    """At most `count`, evenly spread."""
    entries = []
    for index in index_files(location):
        if _is_layer(index):
            from rs_caption.training.data.layers import uncorrected_entries

            entries += uncorrected_entries(index, count)
        elif index.suffix.lower() != ".json":
            entries += read_table(index, _rows(index), corrected=False)
    return entries


def index_files(location: Path) -> list[Path]:
    location = location.expanduser()
    if not location.is_dir():
        return [location]
    for folder in (".", "[aA]nnotations*", "annotations*/annotations*"):
        inside = "" if folder == "." else f"{folder}/"
        if found := sorted(location.glob(f"{inside}dataset*.json")):
            return found[:1]
        if found := sorted(location.glob(f"{inside}captions_*20[0-9][0-9].json")):
            latest = max(path.stem[-4:] for path in found)  # COCO's years split the same pictures anew
            return [path for path in found if path.stem.endswith(latest)]
    tables = sorted(path for path in location.glob("[!.~]*") if path.suffix.lower() in TABLE_SUFFIXES)
    if not tables:
        raise InputError(
            f"{location} holds no dataset.json, COCO captions, CSV or JSON Lines. Name the captions' file."
        )
    if tables[1:] and not all(map(split_of_part, tables)):
        raise InputError(
            f"{location} holds several tables, such as {tables[0].name}. Name the ones you mean."
        )
    return tables


def _entries(index: Path) -> list[Entry]:
    if _is_layer(index):
        from rs_caption.training.data.layers import corrected_entries  # GDAL is slow to import

        return corrected_entries(index)
    if index.suffix.lower() != ".json":
        return read_table(index, _rows(index))
    try:
        document = json.loads(read_index(index))
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return read_table(index, _rows(index))
        raise InputError(f"{index} is not valid JSON in UTF-8: {error}") from error
    return read_table(index, _rows(index)) if isinstance(document, list) else read_published(index, document)


def _rows(index: Path) -> list[rows.Row]:
    text = rows.decoded(index, read_index(index))
    reader = {"{": rows.json_rows, "[": rows.array_rows}.get(text.lstrip()[:1], rows.csv_rows)
    return list(reader(index, text))


def _is_layer(index: Path) -> bool:
    return index.suffix.lower() in (".gpkg", ".geojson", ".parquet", ".shp")  # the rest get advice
