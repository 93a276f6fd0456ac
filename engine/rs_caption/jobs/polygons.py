"""The user's own features, as rows of a caption layer."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import shapely

from rs_caption.jobs.source import digest_of
from rs_caption.jobs.worker import timestamp
from rs_caption.layer.schema import Origin
from rs_caption.raster import Features, read_features

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

Vector: TypeAlias = "str | PathLike[str] | GeoDataFrame | GeoSeries"


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return (
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)
    )


# By what pandas finds in a column: its SQL type, and how to spell a value.
_KINDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "integer": ("INTEGER", int),
    "floating": ("REAL", float),
    "mixed-integer-float": ("REAL", float),
    "boolean": ("BOOLEAN", bool),
    "date": ("DATE", date.isoformat),
    "datetime": ("DATETIME", timestamp),
    "datetime64": ("DATETIME", timestamp),
    "bytes": ("BLOB", bytes),
}


class Polygons:
    def __init__(self, given: Vector, reserved: Collection[str]) -> None:
        from pandas.api.types import infer_dtype  # slow to import, and a grid job has no use for it

        if isinstance(given, str | PathLike):
            self.features = read_features(given, reserved)
        else:
            self.features = Features(given if given.ndim == 2 else given.to_frame("geometry"), reserved)
        self._shapes = self.features.frame.geometry
        self._reprojected: dict[str, Any] = {}
        self.ids = _name_shapes(self._shapes)
        self.field_types: dict[str, str] = {}
        self._columns: dict[str, list[Any]] = {}
        for name, column in self.features.frame.drop(columns=self._shapes.name).items():
            kind, spell = _KINDS.get(infer_dtype(column), ("TEXT", _as_text))
            self.field_types[str(name)] = kind
            pairs = zip(column, column.isna(), strict=True)
            self._columns[str(name)] = [None if is_null else spell(value) for value, is_null in pairs]

    @property
    def geometry_type(self) -> str:
        kinds = set(self._shapes.geom_type.dropna())
        families = {kind.removeprefix("Multi") for kind in kinds}
        if len(families) != 1:
            return "Unknown"
        return max(kinds, key=len) + (" Z" if self._shapes.has_z.any() else "")

    def own_fields(self, index: int) -> dict[str, Any]:
        return {name: values[index] for name, values in self._columns.items()}

    def own_digest(self, index: int) -> str | None:
        """While it stays the same, a job leaves the user's fields in the layer as they are."""
        return digest_of(self.own_fields(index))

    def geometry(self, index: int, crs: str) -> shapely.Geometry:
        """Vertex for vertex, so that it stays the user's own."""
        if crs not in self._reprojected:
            self._reprojected[crs] = self._shapes.to_crs(crs).to_numpy()
        return self._reprojected[crs][index]


class SavedRows(Polygons):
    """A layer's own rows, by `tile_id`, to caption again without the file that they came from."""

    def __init__(self, shapes: "GeoSeries", origins: Mapping[str, Origin]) -> None:
        super().__init__(shapes, reserved=())
        self.ids, self._origins = list(shapes.index), origins

    def own_digest(self, index: int) -> str | None:
        return self._origins[self.ids[index]].own_digest


def _name_shapes(shapes: "GeoSeries") -> list[str]:
    """By the shape and not its position, so that ids survive sorting the file and adding to it."""
    seen: Counter[str] = Counter()
    ids = []
    for wkb in shapely.to_wkb(shapely.normalize(shapes.to_numpy()), hex=True, byte_order=1):
        name = digest_of(wkb, length=16)
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return ids
