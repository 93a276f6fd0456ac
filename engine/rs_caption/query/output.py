"""Hits as lines of text, as JSON and as a layer."""

import json
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyogrio
import pyogrio.errors
from geopandas import GeoDataFrame

from rs_caption.cache import cache_folder
from rs_caption.errors import OutputError
from rs_caption.layer.export import check_suffix, write_frames
from rs_caption.layer.files import check_writable, replacing
from rs_caption.model.digest import file_sha256

HITS_LAYER = "hits"
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")  # a terminal would obey them
_LONGEST_TEXT = 300


def json_lines(hits: GeoDataFrame) -> Iterator[str]:
    for record in _records(hits):
        yield json.dumps(record, default=_as_json)


def text_lines(hits: GeoDataFrame, field: str | None, *, with_layer: bool) -> Iterator[str]:
    """The score, the tile's id or else the first field, the text that was searched, and the layer."""
    names = {name.casefold(): name for name in hits.columns}
    wanted = (field or "caption").casefold()
    shown = [names.get("tile_id", hits.columns[0]), names.get(wanted), "layer" if with_layer else None]
    for record in _records(hits):
        values = (record[name] for name in dict.fromkeys(shown) if name and record[name] is not None)
        cells = (_CONTROLS.sub(" ", str(value))[:_LONGEST_TEXT] for value in values)
        yield "  ".join([f"{record['score']:.2f}", *cells])


def check_output(path: Path) -> None:
    """Only hits that are still as a search wrote them are ever replaced."""
    if path.suffix.lower() != ".gpkg":
        check_suffix(path)
    check_writable(path)
    if (
        path.exists()
        and path.stat().st_size
        and (Path(f"{path}-wal").exists() or not _receipt(path).exists())
    ):
        raise OutputError(
            f"{path} exists, and is open or not as a search left it. Name another file, or delete it."
        )


def write_hits(hits: GeoDataFrame, path: Path) -> None:
    check_output(path)
    if path.suffix.lower() == ".gpkg":
        with replacing(path) as draft, TemporaryDirectory() as folder:
            # pyogrio would cut a path at `!` or `;`
            _write_geopackage(hits, written := Path(folder, "hits.gpkg"), path)
            shutil.copyfile(written, draft)
    else:
        write_frames([hits], path)
    with suppress(OSError, OutputError):
        _receipt(path).touch()


def _write_geopackage(hits: GeoDataFrame, draft: Path, path: Path) -> None:
    taken = {name.lower() for name in hits.columns}
    own_columns = {"FID": "hit_fid" if "fid" in taken else "fid"}
    own_columns["GEOMETRY_NAME"] = "hit_geom" if "geom" in taken else "geom"
    try:
        pyogrio.write_dataframe(
            hits, draft, layer=HITS_LAYER, layer_options=own_columns, dataset_options={"VERSION": "1.2"}
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OutputError(f"Cannot write {path}: {str(error).rpartition(': ')[2]}.") from error


def _receipt(path: Path) -> Path:
    try:
        return cache_folder("hits") / file_sha256(path)
    except OSError as error:
        raise OutputError(f"Cannot tell whether {path} may be replaced: {error.strerror}.") from error


def _records(hits: GeoDataFrame) -> list[dict[str, Any]]:
    table = hits.drop(columns="geometry").astype(object)
    return table.where(table.notna() & ~table.map(_is_infinite).astype(bool), None).to_dict("records")


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float) and math.isinf(value)


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
