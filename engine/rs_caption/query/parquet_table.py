"""GeoParquet, for which the GDAL in pyogrio's wheels has no driver."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame
from shapely.geometry.base import BaseGeometry

from rs_caption.query.tables import Fids, Table
from rs_caption.raster.vectors import read_vectors

SUFFIXES = (".parquet", ".geoparquet")


class ParquetTable(Table):
    def __init__(self, path: Path, name: str, field: str | None) -> None:
        frame = read_vectors(path)
        self._frame = frame.reset_index(drop=frame.index.name is None)
        self.crs = frame.crs and frame.crs.to_wkt()
        self._fields = self._frame.select_dtypes(exclude="geometry")
        texts = {name: dtype.kind == "O" for name, dtype in self._fields.dtypes.items()}
        super().__init__(path, "", name, texts, field)

    def read_texts(self, fields: list[str]) -> tuple[Fids, Mapping[str, Any]]:
        return np.arange(len(self._frame)), {name: self._frame[name].to_numpy(object) for name in fields}

    def select(self, area: BaseGeometry | None, where: str | None) -> Fids:
        rows = self._fields if area is None else self._fields[self._frame.intersects(area)]
        if not where:
            return rows.index.to_numpy(np.int64)
        needed = [name for name in rows.columns if name.casefold() in where.casefold()]
        with closing(sqlite3.connect(":memory:")) as database:
            try:
                rows[needed].to_sql("layer", database, index_label="_fid")
                found = database.execute(f"SELECT _fid FROM layer WHERE ({where})")  # nosec B608
                return np.array([fid for (fid,) in found], np.int64)
            except (sqlite3.Error, ValueError):
                raise self.bad_condition(where) from None

    def read_rows(self, fids: Sequence[int]) -> GeoDataFrame:
        return self._frame.loc[list(fids)]
