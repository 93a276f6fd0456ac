"""One raster that a job was asked to caption."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from urllib.parse import parse_qsl, unquote

from rs_caption.layer.schema import Failure
from rs_caption.raster import Scene, public_name, scrub

_GDAL_LOCATION = re.compile(r"/vsi|[a-zA-Z][\w+]+://|[A-Z][A-Z\d_]+:")
_CREDENTIAL = re.compile(
    r"key$|token|sig|auth|secret|pass|session|credential|expires|policy|key-pair|^x-(amz|goog)|^s[a-z]{1,4}$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    locations: tuple[str, ...]
    """One absolute path or URL; or three, for red, green and blue. They may hold credentials."""
    item_id: str | None = None
    taken: datetime | None = None
    bands: tuple[int, ...] | None = None
    """The true-colour bands, where a catalogue names them."""
    scene: Scene | None = None
    """Imagery that the caller draws. Its one location is then any text that tells it from others."""

    @cached_property
    def name(self) -> str:
        """For the `source` field."""
        return self.scene.name if self.scene else public_name(self.locations[0])

    @property
    def public_locations(self) -> tuple[str, ...]:
        return () if self.scene else tuple(map(public_name, self.locations))

    @cached_property
    def label(self) -> str:
        """What stays of the name when the folder moves."""
        if self.scene:
            return self.locations[0]
        return re.split(r"[/\\]", self.name if self.is_local else unquote(self.name))[-1]

    @cached_property
    def place(self) -> str:
        """The same for each spelling of a path, and for a URL whose signature was renewed."""
        return digest_of(self.locations if self.scene else [_place(location) for location in self.locations])

    @property
    def is_local(self) -> bool:
        return not self.scene and not any(map(is_remote, self.locations))


def drawn_source(scene: Scene, identity: str) -> Source:
    return Source((identity,), scene=scene)


def as_raster(locations: Sequence[str]) -> str | tuple[str, str, str]:
    return locations[0] if len(locations) == 1 else (locations[0], locations[1], locations[2])


def is_remote(location: str) -> bool:
    """True of whatever only GDAL can find: URLs, but also archive members and subdatasets."""
    return bool(_GDAL_LOCATION.match(location))


def digest_of(*parts: object, length: int = 12) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]


def failure_of(name: str, problem: BaseException | str, block: str | None = None) -> Failure:
    """Its reason is one line that starts with the source's name, free of tokens and safe to store."""
    reason = scrub(" ".join(str(problem).split()) or type(problem).__name__)
    if " ".join(name.split()) not in reason:
        reason = f"{name}: {reason}"
    return Failure(_storable(name), block, _storable(reason))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _place(location: str) -> object:
    if not is_remote(location):
        return os.path.normcase(os.path.realpath(location))
    query = parse_qsl(location.partition("?")[2].partition("#")[0], keep_blank_values=True)
    return public_name(location), sorted(pair for pair in query if not _CREDENTIAL.search(pair[0]))
