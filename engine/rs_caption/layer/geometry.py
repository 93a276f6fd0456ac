"""GeoPackage geometry blobs, and the SQL functions that its spatial index's triggers call."""

import sqlite3
import struct
from functools import lru_cache, partial

import shapely

_LITTLE_ENDIAN_WITH_XY_ENVELOPE = 0b011
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


def to_blob(geometry: shapely.Geometry, srs_id: int) -> bytes:
    left, bottom, right, top = geometry.bounds
    header = struct.pack(
        "<2sBBi4d", b"GP", 0, _LITTLE_ENDIAN_WITH_XY_ENVELOPE, srs_id, left, right, bottom, top
    )
    return header + shapely.to_wkb(geometry, flavor="iso", byte_order=1)


@lru_cache(maxsize=1)  # a trigger asks five questions of each blob
def from_blob(blob: bytes) -> shapely.Geometry:
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 0b111] :])


def add_index_functions(database: sqlite3.Connection) -> None:
    database.create_function("ST_IsEmpty", 1, lambda blob: blob is None or from_blob(blob).is_empty)
    for side, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        database.create_function(name, 1, partial(_bound, side))


def _bound(side: int, blob: bytes) -> float:
    return from_blob(blob).bounds[side]
