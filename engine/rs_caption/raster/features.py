"""The user's own features, each captioned from the ground square round it."""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from .geometry import WGS84, Floats, densify, ground_axes, move, polygons_of, reproject, same_crs
from .locations import Location, public_name
from .masking import find_masking
from .options import Tiling
from .scene import Scene
from .tiles import BLOCK_TILES, Block, Tile
from .vectors import Area, crs_of, read_vectors, repair

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Key = TypeVar("Key")

SMALLEST_SIDE_M = 56.0
_PROBES = np.stack(np.meshgrid(*[(np.arange(12) + 0.5) / 12] * 2), axis=-1).reshape(-1, 2)


class Features:
    def __init__(
        self, frame: "GeoDataFrame", reserved: Collection[str] = (), name: str = "The polygons"
    ) -> None:
        self.crs = crs_of(frame, name)
        self.frame = _rename_clashes(frame.reset_index(drop=True), reserved)
        self._shapes = repair(self.frame.geometry.to_numpy())
        self._in_degrees = shapely.transform(self._shapes, lambda points: move(points, self.crs, WGS84))
        self._index = shapely.STRtree(repair(self._in_degrees))

    def within(self, area: Area) -> set[int]:
        """Those that the area overlaps; a shared border is not enough."""
        region = shapely.make_valid(reproject(area.geometry, area.crs, WGS84))
        inner = region.buffer(-1e-7) if region.area else region
        return set(self._index.query(inner, predicate="intersects").tolist())

    def cover(self, scene: Scene) -> dict[int, float]:
        """For each feature on the scene, about what share of it is imagery."""
        covers = {}
        shapely.prepare(scene.plane.footprint)
        for index, shape in self._on_plane(scene, self._near(scene)):
            part = shape if scene.plane.footprint.covers(shape) else shape & scene.plane.footprint
            share = part.area / shape.area if shape.area else float(not part.is_empty)
            if share > 1e-6:
                # The sample may miss a little imagery, so a scene is never ruled out by it.
                covers[index] = round(share * max(_imagery_share(scene, part), 0.001), 9)
        return covers

    def blocks(
        self, scene: Scene, tiling: Tiling, indexes: Iterable[int] | None = None, area: Area | None = None
    ) -> Iterator[Block]:
        chosen = set(self.cover(scene) if indexes is None else indexes)
        if area is not None:
            chosen &= self.within(area)
        tiles = [
            _square(scene, tiling, shape, index) for index, shape in self._on_plane(scene, sorted(chosen))
        ]
        if not tiles:
            return
        # In bands from north to south, as the file is stored.
        band = 2 * float(np.median([tile.bounds[3] - tile.bounds[1] for tile in tiles]))
        tiles.sort(key=lambda tile: (-tile.bounds[3] // band, tile.bounds[0]))
        for start in range(0, len(tiles), BLOCK_TILES):
            yield Block(tiles[start].key, tuple(tiles[start : start + BLOCK_TILES]), whole=False)

    def _near(self, scene: Scene) -> list[int]:
        parts = polygons_of(reproject(scene.plane.footprint, scene.plane.crs, WGS84))
        envelopes = shapely.buffer(shapely.envelope(parts), 0.001, quad_segs=1)
        return np.unique(self._index.query(envelopes)[1]).tolist()

    def _on_plane(self, scene: Scene, indexes: list[int]) -> Iterator[tuple[int, BaseGeometry]]:
        for index in indexes:
            if (shape := _place(scene, self._shapes[index], self.crs)) is not None:
                yield index, shape


def read_features(location: Location, reserved: Collection[str] = ()) -> Features:
    """A field whose name is reserved, in any letter case, gets a number after it."""
    return Features(read_vectors(location), reserved, public_name(location))


def assign_features(covers: Iterable[tuple[Key, dict[int, float]]]) -> dict[Key, list[int]]:
    """Gives each feature to the scene that covers most of it, and to the earlier of equals."""
    best: dict[int, tuple[float, Key]] = {}
    for key, cover in covers:
        best |= {index: (share, key) for index, share in cover.items() if share > best.get(index, (0,))[0]}
    assigned: dict[Key, list[int]] = {}
    for index, (_, key) in sorted(best.items()):
        assigned.setdefault(key, []).append(index)
    return assigned


def tile_around(scene: Scene, tiling: Tiling, geometry: BaseGeometry, crs: str) -> Tile | None:
    """None if the shape misses the scene."""
    shape = _place(scene, repair(np.array([geometry]))[0], crs)
    return (
        None
        if shape is None or not scene.plane.footprint.intersects(shape)
        else _square(scene, tiling, shape, 0)
    )


def _place(scene: Scene, shape: BaseGeometry, crs: str) -> BaseGeometry | None:
    if shape.is_empty:
        return None
    plane = scene.plane
    if not same_crs(crs, plane.crs):
        shape = densify(shape, crs)
    near_x = (plane.frame[0] + plane.frame[2]) / 2
    shape = shapely.transform(shape, lambda points: move(points, crs, plane.crs, near_x))
    if not np.isfinite(shape.bounds).all():
        return None
    return shape if shape.is_valid else shapely.make_valid(shape, method="structure")


def _square(scene: Scene, tiling: Tiling, shape: BaseGeometry, index: int) -> Tile:
    """Round the part that is on the scene: of a county, one sheet shows only its own share."""
    footprint = scene.plane.footprint
    visible = shape if footprint.covers(shape) else shape & footprint.envelope
    left, bottom, right, top = (shape if visible.is_empty else visible).bounds
    x, y = (left + right) / 2, (bottom + top) / 2
    x_scale, y_scale, _ = (float(axis[0]) for axis in ground_axes(np.array([(x, y)]), scene.plane.crs))
    side_m = max((right - left) * x_scale, (top - bottom) * y_scale, SMALLEST_SIDE_M)
    half_x, half_y = side_m / x_scale / 2, side_m / y_scale / 2
    bounds = x - half_x, y - half_y, x + half_x, y + half_y
    return Tile(
        f"f{index}", bounds, tiling.tile_size, float(f"{side_m / tiling.tile_size:.4g}"), index, shape
    )


def _imagery_share(scene: Scene, shape: BaseGeometry) -> float:
    if not scene.sheets:
        return 1.0
    points = _points_on(shape)
    seen = np.zeros(len(points), bool)
    for sheet in (scene.sheets[index] for index in scene.sheets_in(shape.bounds)):
        pixels = sheet.pixels_at(points, scene.plane.crs)
        on_sheet = ((pixels >= 0) & (pixels <= (sheet.storage.width, sheet.storage.height))).all(axis=1)
        seen |= on_sheet & find_masking(sheet.storage).likely_imagery(pixels)
    return float(seen.mean())


def _points_on(shape: BaseGeometry) -> Floats:
    left, bottom, right, top = shape.bounds
    points = _PROBES * (right - left, top - bottom) + (left, bottom)
    inside = points[shapely.contains_xy(shape, points)]
    return inside if len(inside) else shapely.get_coordinates(shape.representative_point())


def _rename_clashes(frame: "GeoDataFrame", reserved: Collection[str]) -> "GeoDataFrame":
    """GeoPackage ignores the case of a field's name."""
    taken = {name.lower() for name in reserved}
    wanted = {str(name).lower() for name in frame.columns}
    names = []
    for column in frame.columns:
        name, number = str(column), 0
        while column != frame.geometry.name and (
            name.lower() in taken or (number and name.lower() in wanted)
        ):
            number += 1
            name = f"{column}_{number}"
        taken.add(name.lower())
        names.append(name)
    return frame.set_axis(names, axis="columns")
