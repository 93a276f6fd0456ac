"""Reading a caption layer, also while a job or QGIS writes to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rs_caption.errors import InputError
from rs_caption.layer.database import Database, connect, is_sqlite
from rs_caption.layer.schema import FAILURES, FORMAT_VERSION, LAYER, VECTOR_BYTES, Failure, LayerInfo

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def is_caption_layer(path: Path) -> bool:
    if not path.is_file() or not is_sqlite(path):
        return False
    with connect(path) as database:
        return database.has_table("rs_caption_meta") and database.has_table(LAYER)


@contextmanager
def open_layer(path: Path) -> Iterator[Database]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not is_caption_layer(path):
        raise InputError(f"{path} is not a caption layer. Name a GeoPackage that `rs-caption caption` wrote.")
    with connect(path) as database:
        info_of(database)
        yield database


def info_of(database: Database) -> LayerInfo:
    if database.recall("format_version") > FORMAT_VERSION:
        raise InputError(f"{database.path} was written by a later rs-caption. Upgrade to open it.")
    return LayerInfo(**{field.name: database.recall(field.name) for field in fields(LayerInfo)})


def read_info(path: Path) -> LayerInfo:
    with open_layer(path) as database:
        return info_of(database)


def read_frame(path: Path, **options: Any) -> "GeoDataFrame":
    """`options` are those of `pyogrio.read_dataframe`."""
    import pyogrio  # it brings GeoPandas, which takes a second

    read_info(path)
    return pyogrio.read_dataframe(path, layer=LAYER, **options)


def read_vectors(path: Path, chunk: int = 65536) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int8]]]:
    """The fids of the rows that exist now, with their search vectors. A row that a user drew has none."""
    with open_layer(path) as database:
        # CROSS JOIN fixes the order: the large table is then read front to back.
        cursor = database.execute(
            """SELECT captions.fid, tiles.vector FROM rs_caption_tiles AS tiles
               CROSS JOIN captions USING (tile_id) WHERE length(tiles.vector) = ?""",
            (VECTOR_BYTES,),
        )
        while rows := cursor.fetchmany(chunk):
            fids, vectors = zip(*rows, strict=True)
            yield np.array(fids), np.frombuffer(b"".join(vectors), np.int8).reshape(-1, VECTOR_BYTES)


def read_file_record(path: Path, tile_id: str) -> dict[str, Any]:
    """What the job noted about the tile's raster; empty for a row that a user drew."""
    with open_layer(path) as database:
        query = "SELECT record FROM rs_caption_files JOIN rs_caption_tiles ON id = file_id WHERE tile_id = ?"
        return json.loads(database.value(query, tile_id) or "{}")


def read_hints(path: Path, tile_id: str) -> dict[str, Any]:
    """The `bands`, `crs` and `elevation` that the tile's raster was read with, where any were given."""
    return read_file_record(path, tile_id).get("hints", {})


def read_failures(path: Path) -> list[Failure]:
    with open_layer(path) as database:
        return failures_of(database)


def failures_of(database: Database) -> list[Failure]:
    if not database.has_table(FAILURES):
        return []
    rows = database.execute("SELECT source, block, reason FROM caption_failures ORDER BY source, fid")
    return [Failure(*row) for row in rows]
