"""The coordinate system and geometry type of a job's layer."""

from collections.abc import Sequence

import shapely
from pyproj import Geod

from rs_caption.jobs.inputs import Found
from rs_caption.jobs.polygons import Polygons
from rs_caption.jobs.request import Request
from rs_caption.raster import Scene, reproject
from rs_caption.raster.geometry import move, parse_crs, same_crs

DEGREES = "EPSG:4326"


def layer_shape(
    scenes: Sequence[Scene], request: Request, found: Found, polygons: Polygons | None
) -> tuple[str, str]:
    crs = scenes[0].crs if scenes and (request.mosaic or found.is_one_named_file) else DEGREES
    if polygons:
        return crs, polygons.geometry_type
    return crs, "MultiPolygon" if any(_may_split_tiles(scene, crs) for scene in scenes) else "Polygon"


def _may_split_tiles(scene: Scene, crs: str) -> bool:
    """A gap between sheets, or the antimeridian, can cut a tile in two."""
    if scene.sheets[1:] and not scene.footprint.equals(scene.footprint.convex_hull):
        return True
    return reproject(scene.footprint, scene.crs, crs).geom_type != "Polygon"


def fits_layer(scene: Scene, crs: str) -> bool:
    """Far from its home, a projection gives coordinates that lead nowhere, or to another place."""
    if same_crs(scene.crs, crs) or parse_crs(crs).is_geographic:
        return True
    place = move(shapely.get_coordinates(scene.footprint.representative_point()), scene.crs, DEGREES)[0]
    back = move(move(place, DEGREES, crs), crs, DEGREES)
    return bool(Geod(ellps="WGS84").inv(*place, *back)[2] < scene.pixel_m)
