"""Matches a job's rasters with those that the layer knows, through moves, changes and renewed URLs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rs_caption.jobs.fingerprint import Fingerprint, take_fingerprint
from rs_caption.jobs.source import Source


@dataclass(frozen=True)
class Record:
    """What the layer remembers of one raster."""

    place: str
    name: str
    label: str
    fingerprint: Fingerprint
    locations: tuple[str, ...] = ()
    """Without credentials."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """The `bands`, `crs` and `elevation` that it was read with."""
    prefix: str = ""
    """Of its tiles' ids."""
    anchor: str | None = None
    """Keeps a mosaic's grid in place when sheets are added."""
    finished: str | None = None
    """Once all of it is done, names the pixels and the model."""
    tiles: int = 0
    """How many were done by then."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        marks = stored["fingerprint"]
        fingerprint = Fingerprint(**{**marks, "files": tuple(marks["files"])})
        return cls(**{**stored, "fingerprint": fingerprint, "locations": tuple(stored["locations"])})


@dataclass
class File:
    """One of the job's rasters, with its record as it will be and as it was."""

    source: Source
    id: int
    record: Record
    earlier: Record | None

    @property
    def has_changed(self) -> bool:
        return bool(self.earlier and self.earlier.fingerprint.version != self.record.fingerprint.version)


class Register:
    def __init__(self, stored: Mapping[int, dict[str, Any]], sources: Collection[Source]) -> None:
        self._records = {file_id: Record.from_json(record) for file_id, record in stored.items()}
        self._ids_by_place = {record.place: file_id for file_id, record in self._records.items()}
        self._ids = set(stored)
        self._prefixes = {record.prefix for record in self._records.values()}
        places = {source.place for source in sources}
        self._departed: dict[tuple[str, str], list[int]] = defaultdict(list)
        for file_id, record in self._records.items():
            if record.place not in places:
                self._departed[record.label, record.fingerprint.content].append(file_id)

    def fingerprint(self, source: Source) -> Fingerprint:
        """The slow part of `identify`, which any thread may call."""
        if source.place in self._ids_by_place:
            known = self._records[self._ids_by_place[source.place]].fingerprint
            if known.is_current:
                return known
        return take_fingerprint(source)

    def identify(self, source: Source, fingerprint: Fingerprint) -> File:
        file_id = self._ids_by_place.get(source.place)
        if file_id is None and (twins := self._departed.get((source.label, fingerprint.content))):
            file_id = twins.pop(0)
            fingerprint = replace(fingerprint, version=self._records[file_id].fingerprint.version)
        now = Record(source.place, source.name, source.label, fingerprint, source.public_locations)
        if file_id is None:
            return File(source, self._new_id(source), now, None)
        earlier = self._records[file_id]
        kept = {name: getattr(earlier, name) for name in ("hints", "prefix", "anchor", "finished", "tiles")}
        return File(source, file_id, replace(now, **kept), earlier)

    def claim_prefix(self, wanted: str, files: Sequence[File]) -> str:
        """Rasters of one name on one grid, such as a scene's dates, are numbered in the order of coming."""
        for file in files:
            if file.record.prefix.startswith(wanted):
                return file.record.prefix
        prefix, number = wanted, 1
        while prefix in self._prefixes:
            number += 1
            prefix = f"{wanted}.{number}"
        self._prefixes.add(prefix)
        return prefix

    def _new_id(self, source: Source) -> int:
        file_id = int(source.place, 16)  # no counter: another process may be adding a clicked tile
        while file_id in self._ids:
            file_id += 1
        self._ids.add(file_id)
        return file_id
