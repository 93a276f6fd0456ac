"""Maps of a layer's tiles as SVG: one for each place, since an archive may span the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from rs_caption.jobs.report.facts import Shown
from rs_caption.raster.geometry import WGS84, move

MOST_PLACES = 12
WIDTH = 1000
_KM_A_DEGREE = 111.2
_SMALLEST_MARK = 5
_REACH = 0.004
"""Tiles closer than this share of the whole layer's span, or than a few tiles, are one place."""


@dataclass(frozen=True)
class Map:
    title: str
    height: int
    paths: list[tuple[str, Shown]]


def draw_maps(tiles: Sequence[Shown], crs: str) -> list[Map]:
    """Tiles that lie far apart get an overview, and then a map for each of the largest places."""
    shapes = shapely.transform(np.array([tile.geometry for tile in tiles]), lambda xy: move(xy, crs, WGS84))
    placed = np.flatnonzero(np.isfinite(shapely.bounds(shapes)).all(axis=1)).tolist()
    if not placed:
        return []
    tiles, shapes = [tiles[index] for index in placed], _in_one_piece(shapes[placed])
    groups = [np.arange(len(tiles))]
    if len(places := _places(shapes)) > 1:
        groups += sorted(places, key=len, reverse=True)[:MOST_PLACES]
    return [_draw([tiles[index] for index in group], shapes[group]) for group in groups]


def _in_one_piece(shapes: np.ndarray) -> np.ndarray:
    """Cuts the world open at the widest gap between the tiles, and not at the antimeridian."""
    longitudes = np.unique(shapely.get_coordinates(shapes)[:, 0] % 360)
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    cut = longitudes[gaps.argmax()] + gaps.max() / 2
    return shapely.transform(shapes, lambda xy: np.column_stack([(xy[:, 0] - cut) % 360 + cut, xy[:, 1]]))


def _places(shapes: np.ndarray) -> list[np.ndarray]:
    bounds = shapely.bounds(shapes)
    span = (bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0)).max()
    side = np.median((bounds[:, 2:] - bounds[:, :2]).max(axis=1))
    if span <= side * WIDTH / _SMALLEST_MARK:  # one map shows every tile
        return []
    cell = span * _REACH
    cells, members = np.unique(bounds[:, :2] // cell, axis=0, return_inverse=True)
    points = shapely.points(cells)
    regions = shapely.get_parts(shapely.union_all(shapely.buffer(points, 3, cap_style="square")))
    region_of, cell_of = shapely.STRtree(points).query(regions, predicate="contains")
    labels = region_of[cell_of.argsort()][members.ravel()]
    return [np.flatnonzero(labels == label) for label in range(len(regions))]


def _draw(tiles: Sequence[Shown], shapes: np.ndarray) -> Map:
    west, south, east, north = shapely.total_bounds(shapes)
    middle = np.array([west + east, south + north]) / 2
    squeeze = max(math.cos(math.radians(middle[1])), 0.01)
    across, down = max((east - west) * squeeze, 1e-5), max(north - south, 1e-5)
    scale = 0.96 * min(WIDTH / across, 0.7 * WIDTH / down)
    height = max(300, round(down * scale + 0.04 * WIDTH))
    on_page = shapely.transform(
        shapes, lambda xy: (xy - middle) * (squeeze * scale, -scale) + (WIDTH / 2, height / 2)
    )
    longitude = (middle[0] + 180) % 360 - 180
    title = (
        f"{abs(middle[1]):.3f}° {'N' if middle[1] >= 0 else 'S'}, {abs(longitude):.3f}° "
        f"{'E' if longitude >= 0 else 'W'}; {_length(across)} by {_length(down)}"
    )
    return Map(title, height, list(zip(map(_path, shapely.simplify(on_page, 0.3)), tiles, strict=True)))


def _length(degrees: float) -> str:
    km = degrees * _KM_A_DEGREE
    return f"{km:,.0f} km" if km >= 10 else f"{km:.2g} km"


def _path(shape: shapely.Geometry) -> str:
    """What would be too small to see is drawn as a mark."""
    left, top, right, bottom = shape.bounds
    if max(right - left, bottom - top) < _SMALLEST_MARK or not shape.area:
        shape = shape.buffer(_SMALLEST_MARK / 2, cap_style="square", join_style="mitre").simplify(0.5)
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(shape)))
    return "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y, *_ in ring.coords[:-1]) + "Z" for ring in rings
    )
