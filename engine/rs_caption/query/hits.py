"""Hits, and the rows that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import pandas
from geopandas import GeoDataFrame, GeoSeries

from rs_caption.query.layers import HIT_FIELDS
from rs_caption.query.tables import Table
from rs_caption.raster import reproject
from rs_caption.raster.geometry import WGS84, same_crs


@dataclass(frozen=True)
class Hit:
    layer: str
    fid: int
    score: float


def frame_of(hits: Sequence[Hit], tables: Sequence[Table]) -> GeoDataFrame:
    """In the layers' CRS where they share one, and else in longitude and latitude."""
    systems = [table.crs for table in tables if table.crs]
    crs = (
        (systems[0] if all(same_crs(systems[0], other) for other in systems) else WGS84) if systems else None
    )
    by_layer: dict[str, dict[int, Hit]] = {}
    for rank, hit in enumerate(hits):
        by_layer.setdefault(hit.layer, {})[rank] = hit
    chosen = [table for table in tables if table.name in by_layer] or tables[:1]
    frames = [_rows(table, by_layer.get(table.name, {}), crs) for table in chosen]
    frame = (frames[0] if len(frames) == 1 else pandas.concat(frames).sort_index()).reset_index(drop=True)
    last = [*HIT_FIELDS, "geometry"]
    return frame[[*frame.columns.drop(last), *last]]


def _rows(table: Table, hits: dict[int, Hit], crs: str | None) -> GeoDataFrame:
    """Indexed by rank."""
    fids = [hit.fid for hit in hits.values()]
    rows = table.read_rows(fids).loc[fids].set_axis(list(hits))
    shapes = rows.geometry.array
    if not table.crs:
        shapes = [None] * len(rows) if crs else shapes
    elif crs and not same_crs(table.crs, crs):
        shapes = [shape and reproject(shape, table.crs, crs) for shape in shapes]
    fields = rows.drop(columns=rows.geometry.name)
    if correction := table.searched.get("correction"):
        is_corrected = fields[correction].astype("string").str.strip().fillna("") != ""
        caption = table.searched["caption"]
        fields[caption] = fields[caption].mask(is_corrected, fields[correction])
    fields = fields.rename(columns=_make_room(list(fields.columns)))
    fields["score"] = pandas.Series([round(hit.score, 6) for hit in hits.values()], rows.index, float)
    fields["layer"] = pandas.Series(table.name, rows.index, str)
    return GeoDataFrame(fields, geometry=GeoSeries(list(shapes), rows.index, crs))


def _make_room(names: list[str]) -> dict[str, str]:
    """The user's own `score` becomes `score_1`."""
    taken = {name.lower() for name in names}
    return {
        name: next(free for number in count(1) if (free := f"{name}_{number}").lower() not in taken)
        for name in names
        if name.lower() in (*HIT_FIELDS, "geometry")
    }
