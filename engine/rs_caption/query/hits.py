"""Hits, and the rows that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas
from geopandas import GeoDataFrame
from geopandas.array import from_shapely

from rs_caption.query.layers import HIT_FIELDS
from rs_caption.query.tables import Table
from rs_caption.raster import reproject
from rs_caption.raster.geometry import WGS84, parse_crs, same_crs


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
    frame = frames[0] if len(frames) == 1 else pandas.concat(frames).sort_index()
    columns = {name: frame[name].array for name in frame.columns if name != "geometry"}
    columns["score"] = np.array([round(hit.score, 6) for hit in hits], float)
    columns["layer"] = pandas.array([hit.layer for hit in hits], str)
    return GeoDataFrame(columns, geometry=from_shapely(frame["geometry"].to_numpy(), crs and parse_crs(crs)))


def _rows(table: Table, hits: dict[int, Hit], crs: str | None) -> pandas.DataFrame:
    """Indexed by rank. A plain frame, since each step on a GeoDataFrame costs milliseconds."""
    fids = [hit.fid for hit in hits.values()]
    read = table.read_rows(fids)
    rows = pandas.DataFrame(read).loc[fids].set_axis(list(hits))
    shapes = list(rows.pop(read.active_geometry_name))
    if crs and not (table.crs and same_crs(table.crs, crs)):
        shapes = [reproject(shape, table.crs, crs) if shape and table.crs else None for shape in shapes]
    if correction := table.searched.get("correction"):
        is_corrected = [isinstance(text, str) and bool(text.strip()) for text in rows[correction]]
        if any(is_corrected):
            rows.loc[is_corrected, table.searched["caption"]] = rows.loc[is_corrected, correction]
    rows = rows.rename(columns=_make_room(list(rows.columns)))
    rows["geometry"] = pandas.Series(shapes, rows.index, object)
    return rows


def _make_room(names: list[str]) -> dict[str, str]:
    """The user's own `score` becomes `score_1`."""
    taken = {name.lower() for name in names}
    return {
        name: next(free for number in count(1) if (free := f"{name}_{number}").lower() not in taken)
        for name in names
        if name.lower() in (*HIT_FIELDS, "geometry")
    }
