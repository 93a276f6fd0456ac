"""A caption layer, whose tiles have image vectors beside them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw

from rs_caption.errors import InputError
from rs_caption.layer.database import quote
from rs_caption.layer.schema import FORMAT_VERSION, LAYER, VECTOR_BYTES
from rs_caption.query.gdal_table import GdalTable, reading
from rs_caption.query.texts import Batch
from rs_caption.query.word_index import MAX_ROWS

_NO_VECTOR = bytes(VECTOR_BYTES)


def has_vectors(path: Path, layer: str, name: str) -> bool:
    if path.suffix.lower() != ".gpkg" or layer != LAYER:
        return False
    tables = """SELECT count(*) FROM sqlite_master
                WHERE name IN ('gpkgext_rscaption_meta', 'gpkgext_rscaption_tiles')"""
    if _value(path, name, tables) < 2:
        return False
    version = "SELECT CAST(value AS INTEGER) FROM gpkgext_rscaption_meta WHERE key = 'format_version'"
    if (_value(path, name, version) or 0) > FORMAT_VERSION:
        raise InputError(f"{name} was written by a later rs-caption. Upgrade to search it.")
    return True


class CaptionTable(GdalTable):
    def batches(self) -> Iterator[Batch]:
        """Each is a fixed range of fids, so that an edit leaves the other batches as they were."""
        texts = ", ".join(f"captions.{quote(name)}" for name in self.searched.values())
        first = _value(self.path, self.name, "SELECT min(rowid) + 0 AS first FROM captions")
        while first is not None:
            last = first | (MAX_ROWS - 1)
            sql = f"""SELECT captions.rowid + 0 AS row_id, {texts}, tiles.vector
                      FROM captions LEFT JOIN gpkgext_rscaption_tiles AS tiles USING (tile_id)
                      WHERE captions.rowid BETWEEN {first} AND {last} ORDER BY captions.rowid"""  # nosec B608
            columns = self._read_columns(sql=sql)[1]
            if len(columns.get("row_id", ())):
                blobs = [
                    blob if blob and len(blob) == VECTOR_BYTES else _NO_VECTOR for blob in columns["vector"]
                ]
                vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(-1, VECTOR_BYTES)
                yield self.batch(columns["row_id"].astype(np.int64), columns, vectors)
            following = f"SELECT min(rowid) + 0 AS first FROM captions WHERE rowid > {last}"  # nosec B608
            first = _value(self.path, self.name, following)

    def fid_of(self, tile_id: str) -> int | None:
        as_hex = tile_id.encode(errors="replace").hex()
        fids = self.select(None, f"tile_id = CAST(x'{as_hex}' AS TEXT)")
        return int(fids[0]) if len(fids) else None


def _value(path: Path, name: str, sql: str) -> Any:
    with reading(path, name) as source:
        values = [value for column in pyogrio.raw.read(source, sql=sql)[3] for value in column.tolist()]
    return values[0] if values and isinstance(values[0], int) else None
