"""A user's shape on a scene: where it lies, the ground square round it, and how much of it is imagery."""

from copy import copy

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from .geometry import Floats, densify, ground_axes, move, same_crs, true_north, unit_m
from .masking import find_masking
from .options import Tiling
from .scene import Scene
from .tiles import Tile
from .turning import outline_of, turned_square
from .vectors import Shapes, repair

SMALLEST_SIDE_M = 56.0
_PROBES = np.stack(np.meshgrid(*[(np.arange(12) + 0.5) / 12] * 2), axis=-1).reshape(-1, 2)


def tile_around(scene: Scene, tiling: Tiling, geometry: BaseGeometry, crs: str) -> Tile | None:
    """None if the shape misses the scene."""
    shapes = place(scene, repair(np.array([geometry])), crs)
    return squares(scene, tiling, shapes, [0])[0] if scene.plane.footprint.intersects(shapes[0]) else None


def place(scene: Scene, shapes: Shapes, crs: str) -> Shapes:
    """Onto the scene's plane; a shape that has no place there becomes empty."""
    plane = scene.plane
    if not same_crs(crs, plane.crs):
        shapes = densify(shapes, crs)
    west, _, east, _ = plane.footprint.bounds
    return repair(shapely.transform(shapes, lambda points: move(points, crs, plane.crs, (west + east) / 2)))


def squares(scene: Scene, tiling: Tiling, shapes: Shapes, indexes: list[int]) -> list[Tile]:
    """Round the part that is on the scene: of a county, one sheet can show only its own share."""
    envelope, size = scene.plane.footprint.envelope, tiling.tile_size
    visible = _clip(shapes, envelope)
    visible = np.where(shapely.is_empty(visible), shapes, visible)
    bounds = shapely.bounds(visible)
    middles = (bounds[:, :2] + bounds[:, 2:]) / 2
    scales = np.column_stack(ground_axes(middles, scene.plane.crs)[:2])
    sides_m = np.maximum(((bounds[:, 2:] - bounds[:, :2]) * scales).max(axis=1), SMALLEST_SIDE_M)
    halves = sides_m[:, None] / scales / 2
    boxes = np.hstack([middles - halves, middles + halves]).tolist()
    norths, tiles = true_north(middles, scene.plane.crs), []
    for row, index in enumerate(indexes):
        fit = turned_square(visible[row], scales[row], norths[row], SMALLEST_SIDE_M)
        # At the scene's edge it stays upright, as only then can it slide onto the imagery.
        turned, side_m = fit if fit and envelope.covers(outline_of(fit[0])) else (None, sides_m[row])
        resolution_m = float(f"{side_m / size:.4g}")
        tiles.append(Tile(f"f{index}", tuple(boxes[row]), size, resolution_m, index, shapes[row], turned))
    return tiles


def imagery_shares(scene: Scene, shapes: Shapes) -> list[float]:
    """From the sheets' samples. These may miss a little imagery, so only a shape off the scene gets 0."""
    hairline = scene.pixel_m / unit_m(scene.plane.crs) / 20
    shares = []
    for shape, part in zip(shapes, _clip(shapes, scene.plane.footprint), strict=True):
        share = part.area / shape.area if shape.area else float(not part.is_empty)
        # A neighbour that shares the scene's border crosses it by a rounding error.
        touches = share == 1 or part.area > hairline * part.length
        shares.append(float(f"{share * max(_sampled_share(scene, part), 0.001):.6g}") if touches else 0.0)
    return shares


def _clip(shapes: Shapes, region: BaseGeometry) -> Shapes:
    region = copy(region)  # other threads use the original, and a prepared shape is not thread-safe
    shapely.prepare(region)
    clipped, crossing = shapes.copy(), ~shapely.covers(region, shapes)
    clipped[crossing] = shapely.intersection(shapes[crossing], region)
    return clipped


def _sampled_share(scene: Scene, shape: BaseGeometry) -> float:
    sheets = [scene.sheets[index] for index in scene.sheets_in(shape.bounds)]
    if all(find_masking(sheet.storage).is_all_imagery for sheet in sheets):
        return 1.0
    points = _points_on(shape)
    seen = np.zeros(len(points), bool)
    for sheet in sheets:
        pixels = sheet.pixels_at(points, scene.plane.crs)
        on_sheet = ((pixels >= 0) & (pixels <= (sheet.storage.width, sheet.storage.height))).all(axis=1)
        seen |= on_sheet & find_masking(sheet.storage).likely_imagery(pixels)
    return float(seen.mean())


def _points_on(shape: BaseGeometry) -> Floats:
    left, bottom, right, top = shape.bounds
    points = _PROBES * (right - left, top - bottom) + (left, bottom)
    inside = points[shapely.contains_xy(shape, points)]
    return inside if len(inside) else shapely.get_coordinates(shape.representative_point())
