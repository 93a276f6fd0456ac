"""Reads the user's vector files: an area to caption, or features to caption one by one."""

import warnings
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from rs_caption.errors import InputError, MissingExtraError

from .geometry import parse_crs, world_width
from .locations import Location, gdal_path, is_remote, public_name, scrub
from .references import refuse_network_references

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

Shapes = NDArray[Any]

_LAYER_MARK = "|layername="  # as QGIS writes it
_NULLABLE = {"bool": "boolean", "int16": "Int16", "int32": "Int32", "int64": "Int64"}


@dataclass(frozen=True)
class Area:
    geometry: BaseGeometry
    crs: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "geometry", shapely.union_all(repair(np.array([self.geometry]))))
        object.__setattr__(self, "crs", str(self.crs))


def read_area(given: "Location | GeoDataFrame | GeoSeries | Area") -> Area:
    if isinstance(given, Area):
        return given
    if isinstance(given, str | PathLike):
        shapes, name = read_vectors(given), public_name(given)
    else:
        shapes, name = given, "The area"
    crs = crs_of(shapes, name)
    return Area(shapely.union_all(repair(shapes.geometry.to_numpy())), crs)


def repair(geometries: Shapes) -> Shapes:
    """Flat and valid; a missing geometry becomes an empty one."""
    flat = shapely.force_2d(geometries)
    flat[~np.isfinite(shapely.bounds(flat)).all(axis=1)] = shapely.Polygon()
    broken = ~shapely.is_valid(flat)
    flat[broken] = shapely.make_valid(flat[broken], method="structure")
    return flat


def crs_of(shapes: "GeoDataFrame | GeoSeries", name: str) -> str:
    """Refuses shapes that cannot be placed on the map."""
    if np.isnan(shapely.bounds(shapes.geometry.to_numpy())).all():
        raise InputError(f"{name}: it holds no shapes.")
    if shapes.crs is None or not (shapes.crs.is_projected or shapes.crs.is_geographic):
        raise InputError(f"{name}: it has no CRS. Save it with one; a shapefile needs its .prj file.")
    crs = shapes.crs.to_wkt()
    left, bottom, right, top = shapes.geometry.total_bounds
    turn = world_width(crs) if parse_crs(crs).is_geographic else None
    if turn and (max(-left, right) > turn or max(-bottom, top) > turn / 4 * 1.001):
        raise InputError(
            f"{name}: its coordinates are not longitude and latitude, as its CRS says. "
            "Save it with the right CRS."
        )
    return crs


def read_vectors(location: Location) -> "GeoDataFrame":
    import pyogrio  # with GeoPandas it takes a second to import, which most runs can save
    from pyogrio.errors import DataLayerError, DataSourceError

    file, _, layer = str(location).partition(_LAYER_MARK)
    path, name = gdal_path(file), public_name(file)
    if not is_remote(path):
        if not Path(path).exists():
            raise InputError(f"{name}: there is no such file.")
        refuse_network_references(path, name)
    try:
        with warnings.catch_warnings(action="ignore"):
            if Path(path).suffix.lower() in (".parquet", ".geoparquet"):
                return _read_parquet(path)
            path = _unmangled(path)
            layers = [str(title) for title, kind in pyogrio.list_layers(path) if kind]
            return _read_layer(path, _choose_layer(layers, layer, name))
    except (DataSourceError, DataLayerError, ValueError, OSError, shapely.errors.ShapelyError) as error:
        reason = scrub(str(error)).split(";")[0].replace(f"'{path}' ", "").splitlines()[0][:160].rstrip(".")
        raise InputError(f"{name}: not a vector file that can be read ({reason}).") from None


def _unmangled(path: str) -> str:
    """pyogrio takes "!" and ";" in a path for URI syntax, but leaves GDAL's virtual paths alone."""
    from pyogrio.util import vsi_path

    if vsi_path(path).endswith(path):
        return path
    return f"/vsizip/{path}" if path.endswith(".zip") else f"/vsisubfile/0,{path}"


def _choose_layer(layers: list[str], wanted: str, name: str) -> str:
    if not layers:
        raise InputError(f"{name}: it holds no shapes.")
    if wanted in layers or (not wanted and len(layers) == 1):
        return wanted or layers[0]
    raise InputError(
        f"{name}: it has the layers {', '.join(layers[:10])}. "
        f'Name one, as in "{name}{_LAYER_MARK}{layers[0]}".'
    )


def _read_layer(path: str, layer: str) -> "GeoDataFrame":
    """pyogrio turns whole numbers and booleans into floats if one is null, and dates into times."""
    import pyogrio

    read = partial(pyogrio.read_dataframe, path, layer=layer, fid_as_index=True)
    frame, info = read(on_invalid="fix"), pyogrio.read_info(path, layer=layer)
    for field, dtype in zip(info["fields"], info["dtypes"], strict=True):
        if dtype == "datetime64[D]":
            frame[field] = frame[field].dt.date.where(frame[field].notna(), None)
        elif dtype in _NULLABLE and frame[field].dtype.kind == "f":
            column = frame[field]
            if column.abs().max() >= 2**53:
                quoted = field.replace('"', '""')
                column = read(columns=[field], read_geometry=False, where=f'"{quoted}" IS NOT NULL')[field]
            frame[field] = column.astype(_NULLABLE[dtype])
    key = info["fid_column"]
    if key and key.lower() != "fid" and key not in frame:
        frame.insert(0, key, frame.index)
    return frame


def _read_parquet(path: str) -> "GeoDataFrame":
    import geopandas

    try:
        return geopandas.read_parquet(path)
    except ImportError:
        raise MissingExtraError("Reading GeoParquet", "parquet") from None
