"""The tiles of a scene, listed lazily, so that planning costs next to nothing however many there are."""

import hashlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import shapely
from shapely.geometry.base import BaseGeometry

from .belts import Belt, Layout
from .geometry import polygons_of
from .options import FINEST_DEFAULT_M, Tiling
from .scene import Scene
from .tiles import BLOCK_TILES, Block, Tile
from .vectors import Area

_SAME_RESOLUTION = 0.0025


class Grid:
    def __init__(self, scene: Scene, tiling: Tiling | None = None) -> None:
        self.scene, self.tiling = scene, tiling or Tiling()
        self.resolution_m = self.tiling.resolution or max(_tidy(scene.pixel_m), FINEST_DEFAULT_M)
        is_native = scene.plane.pixel and abs(self.resolution_m / scene.pixel_m - 1) <= _SAME_RESOLUTION
        self.side_m = self.tiling.tile_size * (scene.pixel_m if is_native else self.resolution_m)
        self._margin = min(0.001, 0.25 * scene.pixel_m / self.side_m)
        self._belts = Layout(scene.plane, self.side_m, self.tiling.overlap, self._margin).belts()
        # A striped file is decoded a whole row at a time, so its blocks are one tile high.
        self._block_rows = 1 if any(sheet.storage.is_striped for sheet in scene.sheets) else 4
        self._block_columns = BLOCK_TILES // self._block_rows

    @property
    def signature(self) -> str:
        """Changes whenever a tile's key would come to mean other ground."""
        left, _, _, top = self.scene.plane.frame
        first = self._belt(0)
        numbers = (left, top, first.across.size, first.across.step, first.down.size)
        return hashlib.sha256(" ".join(f"{number:.10g}" for number in numbers).encode()).hexdigest()[:12]

    def count(self, area: Area | None = None, limit: int | None = None) -> int:
        """Tiles that turn out to hold no imagery are counted too. Stops soon after passing `limit`."""
        total = 0
        for _, columns in self._rows(self._region(area)):
            total += sum(map(len, columns))
            if limit is not None and total > limit:
                break
        return total

    def blocks(self, area: Area | None = None) -> Iterator[Block]:
        for block_row, rows in groupby(
            self._rows(self._region(area)), lambda row: row[0] // self._block_rows
        ):
            places = defaultdict(list)
            for row, columns in rows:
                for column in (column for run in columns for column in run):
                    places[column // self._block_columns].append((row, column))
            for block_column, cells in sorted(places.items()):
                yield Block(f"r{block_row}c{block_column}", tuple(self._tile(*cell) for cell in cells))

    def tile(self, key: str) -> Tile:
        row, column = map(int, key.split("_"))
        return self._tile(row, column)

    def tile_at(self, x: float, y: float, crs: str) -> Tile | None:
        """Of tiles that overlap, the one whose middle is nearest."""
        plane = self.scene.plane
        point = plane.take(shapely.Point(x, y), crs) & plane.footprint
        if point.is_empty:
            return None
        across, down = point.bounds[0] - plane.frame[0], plane.frame[3] - point.bounds[1]
        belt = self._belts[max(0, bisect_right(self._belts, down, key=lambda belt: belt.down.start) - 1)]
        return self._tile(belt.down.nearest(down), belt.across.nearest(across))

    def outline(self, tile: Tile) -> BaseGeometry:
        """In the scene's CRS, cut to the scene."""
        return self.scene.from_plane(self.scene.plane.cut(tile.bounds))

    def sheets_under(self, tile: Tile) -> list[int]:
        """Indexes into the scene's sheets of those that the tile's chip may show."""
        return self.scene.sheets_in(self.scene.plane.slide_inside(tile.bounds))

    def _belt(self, row: int) -> Belt:
        return self._belts[
            max(0, bisect_right(self._belts, row, key=lambda belt: belt.down.numbers.start) - 1)
        ]

    def _tile(self, row: int, column: int) -> Tile:
        bounds = self._belt(row).bounds(self.scene.plane.frame, row, column)
        return Tile(f"{row}_{column}", bounds, self.tiling.tile_size, self.resolution_m)

    def _region(self, area: Area | None) -> BaseGeometry:
        plane = self.scene.plane
        if area is None:
            return plane.footprint
        parts = shapely.get_parts(shapely.get_parts(plane.take(area.geometry, area.crs)))
        thin = shapely.get_dimensions(parts) < 2
        parts[thin] = shapely.buffer(
            parts[thin], self._belts[len(self._belts) // 2].down.size / 200, quad_segs=1
        )
        return shapely.union_all(parts) & plane.footprint

    def _rows(self, region: BaseGeometry) -> Iterator[tuple[int, list[range]]]:
        if region.is_empty:
            return
        top = self.scene.plane.frame[3]
        for belt in self._belts:
            for row in belt.down.touching(top - region.bounds[3], top - region.bounds[1], 0):
                if columns := self._columns(region, row):
                    yield row, columns

    def _columns(self, region: BaseGeometry, row: int) -> list[range]:
        """A connected piece of the region within a row meets every tile from its one end to the other."""
        belt, frame = self._belt(row), self.scene.plane.frame
        _, bottom, _, top = belt.bounds(frame, row, 0)
        inset, (west, _, east, _) = self._margin * belt.down.size, region.bounds
        strip = shapely.clip_by_rect(region, west - 1, bottom + inset, east + 1, top - inset)
        runs: list[range] = []
        for left, _, right, _ in sorted(piece.bounds for piece in polygons_of(strip)):
            run = belt.across.touching(left - frame[0], right - frame[0], self._margin)
            if run := range(max(run.start, runs[-1].stop) if runs else run.start, run.stop):
                runs.append(run)
        return runs


def _tidy(metres: float) -> float:
    """A 0.6 m pixel measures 0.6002 m on the ground, and people still call it 0.6."""
    rounded = float(f"{metres:.2g}")
    return rounded if abs(rounded / metres - 1) <= _SAME_RESOLUTION else float(f"{metres:.4g}")
