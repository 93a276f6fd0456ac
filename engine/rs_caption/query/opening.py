"""From what the user names, a file or a folder, to the tables to search."""

import os
from pathlib import Path

import pyogrio

from rs_caption.errors import InputError
from rs_caption.layer.schema import LAYER
from rs_caption.query import parquet_table
from rs_caption.query.caption_table import CaptionTable, has_vectors
from rs_caption.query.gdal_table import GdalTable, reading
from rs_caption.query.tables import NoTextError, Table
from rs_caption.raster.references import refuse_network_references

LAYER_MARK = "|layername="  # as QGIS writes it
SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".kml", ".gdb", ".csv", *parquet_table.SUFFIXES)
_NOT_DATA = ("layer_styles", "qgis_projects")


def is_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() != ".gdb"


def files_in(folder: Path) -> list[Path]:
    """Also in its subfolders. An export is left out where its job's GeoPackage lies beside it."""
    found = []
    for parent, folders, files in os.walk(folder):
        visible = [Path(parent, name) for name in (*files, *folders) if not name.startswith(".")]
        folders[:] = [path.name for path in visible if is_folder(path)]
        found += [path for path in visible if path.suffix.lower() in SUFFIXES and not is_folder(path)]
    return sorted(path for path in found if not Path(f"{path}.gpkg").exists())


def open_tables(path: Path, layer: str, field: str | None) -> list[Table]:
    """The named layer; or else the file's caption layer; or else each of its layers that has the field."""
    if path.suffix.lower() in parquet_table.SUFFIXES:
        return [parquet_table.ParquetTable(path, str(path), field)]
    refuse_network_references(str(path), str(path))
    with reading(path, str(path)) as source:
        layers = [str(name) for name, _ in pyogrio.list_layers(source) if name not in _NOT_DATA]
    if layer and layer not in layers:
        raise InputError(f"{path} has no layer {layer!r}. Its layers are: {', '.join(layers[:20])}.")
    if not field and has_vectors(path, layer or LAYER, str(path)) and LAYER in layers:
        return [CaptionTable(path, LAYER, str(path), None)]
    tables: list[Table] = []
    refusals = []
    for title in [layer] if layer else layers:
        try:
            name = f"{path}{LAYER_MARK}{title}" if len(layers) > 1 else str(path)
            tables.append(GdalTable(path, title, name, field))
        except NoTextError as refusal:
            refusals.append(refusal)
    if not tables:
        raise next(iter(refusals), NoTextError(f"{path} holds no vector layer."))
    return tables
