"""What search needs of a vector layer, whatever its format. Nothing here writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from rs_caption.errors import InputError, OptionError
from rs_caption.query.texts import TEXT_FIELDS, Batch
from rs_caption.query.word_index import MAX_ROWS

Fids = NDArray[np.int64]


class NoTextError(InputError):
    """The layer is sound, but lacks the field to search."""


class Table(ABC):
    crs: str | None

    def __init__(
        self, path: Path, layer: str, name: str, fields: Mapping[str, bool], field: str | None
    ) -> None:
        """`fields` says of each field whether it holds text."""
        self.path, self.layer, self.name, self.fields = path, layer, name, list(fields)
        self.text_fields = [name for name, is_text in fields.items() if is_text]
        self.searched = self._choose_fields(field)
        """The layer's own name for each of `TEXT_FIELDS` that it has."""
        self.identity = str((path.resolve(), layer, field and self.searched))

    def batches(self) -> Iterator[Batch]:
        fids, columns = self.read_texts(list(self.searched.values()))
        for start in range(0, len(fids), MAX_ROWS):
            rows = slice(start, start + MAX_ROWS)
            own = {name: column[rows] for name, column in columns.items()}
            yield self.batch(fids[rows], own, np.zeros((len(fids[rows]), 0), np.int8))

    def batch(self, fids: Fids, columns: Mapping[str, Iterable[Any]], vectors: NDArray[np.int8]) -> Batch:
        def texts(field: str) -> list[str]:
            return list(map(_as_text, columns[self.searched[field]])) if field in self.searched else blank

        blank = [""] * len(fids)
        return Batch(
            fids, texts("caption"), texts("correction"), texts("tags"), texts("alternatives"), vectors
        )

    def fid_of(self, tile_id: str) -> int | None:
        """Of a tile whose image has a vector."""
        return None

    @abstractmethod
    def read_texts(self, fields: list[str]) -> tuple[Fids, Mapping[str, Any]]: ...

    @abstractmethod
    def select(self, area: BaseGeometry | None, where: str | None) -> Fids:
        """The rows that touch `area`, which is in the layer's CRS, and meet the SQL condition."""

    @abstractmethod
    def read_rows(self, fids: Sequence[int]) -> GeoDataFrame:
        """Indexed by fid, in any order."""

    def bad_condition(self, where: str) -> OptionError:
        return OptionError(
            f"--where {where[:200]!r} is not an SQL condition on the fields of {self.name}. "
            "Write one such as \"confidence > 0.5 AND source LIKE '%2020%'\"."
        )

    def _choose_fields(self, field: str | None) -> dict[str, str]:
        spelled = {name.casefold(): name for name in self.text_fields}
        wanted = (field or "caption").casefold()
        if wanted not in spelled:
            choice = (
                f"Name one with --field: {', '.join(self.text_fields[:20])}." if spelled else "It has none."
            )
            raise NoTextError(f"{self.name} has no text field {field or 'caption'!r}. {choice}")
        if field:
            return {"caption": field if field in self.text_fields else spelled[wanted]}
        return {name: spelled[name] for name in TEXT_FIELDS if name in spelled}


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "; ".join(map(str, value)) if isinstance(value, np.ndarray | list) else ""
