"""A scene whose pixels another program draws on request, as QGIS does for web layers."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from PIL import Image
from shapely.geometry.base import BaseGeometry

from rs_caption.errors import InputError

from .canvas import Canvas
from .geometry import Floats, ground_area, move, parse_crs
from .options import COARSEST_M, FINEST_M
from .plane import choose_plane, world_plane
from .resample import box_around, resample, shrinkage
from .scene import Draw, Scene

_LARGEST_DRAWING = 2500
_MARGIN = 4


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


def paint_drawings(scene: Scene, draw: Draw, canvases: list[Canvas]) -> None:
    """Neighbours share a drawing, as each one may cost a round trip to a server."""
    by_pixel: dict[float, dict[Canvas, Floats]] = defaultdict(dict)
    for canvas in canvases:
        points = move(canvas.lattice(scene.plane.crs != scene.crs), scene.plane.crs, scene.crs)
        by_pixel[float(f"{shrinkage(points, canvas.tile.size)[0]:.3g}")][canvas] = points
    for pixel, alike in by_pixel.items():
        for group in _compact_groups(list(alike.items()), pixel):
            low, high = _extent([points for _, points in group], pixel)
            (left, bottom, right, top), rgba = draw((*low.tolist(), *high.tolist()), pixel)
            image = Image.fromarray(rgba).convert("RGBa")
            for canvas, points in group:
                mesh = (points - (left, top)) / (right - left, bottom - top) * image.size
                box = box_around(mesh, canvas.tile.size)
                patch = np.asarray(image.crop(box)).transpose(2, 0, 1)
                canvas.paint(resample(patch, mesh - box[:2], canvas.tile.size), scene.name, None)


def _extent(lattices: list[Floats], pixel: float) -> tuple[Floats, Floats]:
    points = np.stack(lattices).reshape(-1, 2)
    return points.min(axis=0) - _MARGIN * pixel, points.max(axis=0) + _MARGIN * pixel


def _compact_groups(
    group: list[tuple[Canvas, Floats]], pixel: float
) -> Iterator[list[tuple[Canvas, Floats]]]:
    low, high = _extent([points for _, points in group], pixel)
    sides = (high - low) / pixel
    needed = sum(canvas.tile.size**2 for canvas, _ in group)
    if len(group) == 1 or (sides.max() <= _LARGEST_DRAWING and sides.prod() <= 2 * needed):
        yield group
        return
    group = sorted(group, key=lambda member: member[1][0, 0, sides.argmax()])
    yield from _compact_groups(group[: len(group) // 2], pixel)
    yield from _compact_groups(group[len(group) // 2 :], pixel)
