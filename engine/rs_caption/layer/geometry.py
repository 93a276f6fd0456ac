"""GeoPackage geometry blobs, and the SQL functions that its spatial index's triggers call."""

import math
import sqlite3
import struct
from collections.abc import Sequence
from functools import partial

import shapely

_HEADER = struct.Struct("<2sBBi4d")
_LITTLE_ENDIAN_WITH_XY_ENVELOPE = 0b011
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


def to_blobs(geometries: Sequence[shapely.Geometry], srs_id: int) -> list[bytes]:
    bodies = shapely.to_wkb(geometries, flavor="iso", byte_order=1)
    return [
        _HEADER.pack(b"GP", 0, _LITTLE_ENDIAN_WITH_XY_ENVELOPE, srs_id, left, right, bottom, top) + body
        for (left, bottom, right, top), body in zip(shapely.bounds(geometries).tolist(), bodies, strict=True)
    ]


def from_blob(blob: bytes) -> shapely.Geometry:
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 0b111] :])


def add_index_functions(database: sqlite3.Connection) -> None:
    database.create_function("ST_IsEmpty", 1, lambda blob: blob is None or math.isnan(_bound(0, blob)))
    for side, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        database.create_function(name, 1, partial(_bound, side))


def _bound(side: int, blob: bytes) -> float:
    """Not a number, for an empty geometry."""
    if blob[3] == _LITTLE_ENDIAN_WITH_XY_ENVELOPE:
        left, right, bottom, top = _HEADER.unpack_from(blob)[4:]
        return (left, bottom, right, top)[side]
    return from_blob(blob).bounds[side]
