"""A scene whose pixels another program draws on request, as QGIS does for web layers."""

import math

import numpy as np
from shapely.geometry.base import BaseGeometry

from rs_caption.errors import InputError

from .geometry import ground_area, parse_crs
from .options import COARSEST_M, FINEST_M
from .plane import choose_plane, world_plane
from .scene import Draw, Scene


def drawn_scene(
    name: str, crs: str, outline: BaseGeometry, finest_pixel: float | None, is_file: bool, draw: Draw
) -> Scene:
    """`finest_pixel` is in map units. A file gets the grid that it would get if it were read directly."""
    crs = parse_crs(crs).to_wkt()
    if not outline.area > 0:
        raise InputError(f"{name}: the layer has no extent.")
    pixel_m = FINEST_M
    if finest_pixel:
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * finest_pixel / 2
        pixel_m = math.sqrt(ground_area(corners + outline.centroid.coords[0], crs))
    if not pixel_m <= COARSEST_M:
        raise InputError(f"{name}: it is too coarse to caption; the limit is {COARSEST_M:g} m a pixel.")
    pixel = (finest_pixel, finest_pixel) if finest_pixel else None
    plane = choose_plane(outline, crs, pixel) if is_file else world_plane(outline, crs)
    if plane.footprint.is_empty:
        raise InputError(f"{name}: a web layer can be captioned only between 85 degrees south and north.")
    return Scene(name, crs, outline, pixel_m, plane, draw=draw)
