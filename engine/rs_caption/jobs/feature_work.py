"""The user's features, shared out among the scenes that cover them best."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapely import Geometry

from rs_caption.jobs.polygons import Polygons
from rs_caption.jobs.register import File
from rs_caption.jobs.source import failure_of
from rs_caption.jobs.work import Work
from rs_caption.jobs.worker import Result
from rs_caption.layer.schema import Failure, Origin, Row
from rs_caption.raster import Area, Block, Grid, Tile, assign_features


@dataclass
class FeatureWork(Work):
    polygons: Polygons
    covers: Mapping[int, float]
    """The features that this scene covers best of the job's scenes, and how well."""
    job_files: Collection[int]

    def count(self, limit: int) -> int:
        return len(self.covers)

    def blocks(self) -> Iterator[Block]:
        return self.polygons.features.blocks(self.scene, self.grid.tiling, list(self.covers))

    def tile_id(self, tile: Tile) -> str:
        return self.polygons.ids[_index(tile)]

    def outline(self, tile: Tile, crs: str) -> Geometry:
        return self.polygons.geometry(_index(tile), crs)

    def _origin(self, tile: Tile) -> Origin:
        own_digest = self.polygons.own_digest(_index(tile))
        return replace(super()._origin(tile), cover=self.covers[_index(tile)], own_digest=own_digest)

    def _is_done(self, tile: Tile, stored: Origin | None) -> bool:
        if stored is None:
            return False
        now = self._origin(tile)
        if stored.file_id not in self.job_files:  # an earlier job's raster may cover it better
            return (stored.cover or 0) >= (now.cover or 0)
        return (stored.stamp, stored.own_digest) == (now.stamp, now.own_digest)

    def _row(self, tile: Tile, result: Result, crs: str) -> Row:
        return Row(
            self.outline(tile, crs), result.fields, result.vector, self.polygons.own_fields(_index(tile))
        )


def _index(tile: Tile) -> int:
    return int(tile.feature or 0)


def share_features(
    opened: Sequence[tuple[Grid, Sequence[File]]], polygons: Polygons, area: Area | None, model_digest: str
) -> tuple[list[FeatureWork], list[Failure]]:
    covers, failures = {}, []
    for number, (grid, _) in enumerate(opened):
        try:
            covers[number] = polygons.features.cover(grid.scene)
        except Exception as error:  # it reads pixels, and no one file may end the job
            failures.append(failure_of(grid.scene.name, error))
    chosen = assign_features(covers.items())
    within = polygons.features.within(area) if area else range(len(polygons.ids))
    job_files = {file.id for number in covers for file in opened[number][1]}
    works = []
    for number, cover in covers.items():
        best = {index: cover[index] for index in chosen.get(number, ()) if index in within}
        works.append(FeatureWork(*opened[number], model_digest, polygons, best, job_files))
    return works, failures
