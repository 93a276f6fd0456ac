"""One image with its captions, whatever it was read from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from shapely import Geometry

from rs_caption.model.chips import Chip

Item = TypeVar("Item")

_WORD = re.compile(r"[^\W_]")


@dataclass(frozen=True)
class CaptionedImage:
    name: str
    """For messages: a file's path, or a layer's path and a tile's id."""
    key: str
    """Cheap, and changes when the pixels could."""
    image_id: int
    """In COCO results files."""
    split: str
    captions: tuple[str, ...]
    """As written; none is empty."""
    resolution_m: float | None
    read: Callable[[], Chip]
    """Any thread may call it. RGB, of any size."""


@dataclass
class Entry:
    """An image as its data set lists it. It may be missing, or lack captions or a split."""

    name: str
    key: str
    read: Callable[[], Chip]
    image_id: int
    group: str
    """Images of one group get the same split."""
    split: str = ""
    written: list[str] = field(default_factory=list)
    resolution_m: float | None = None
    ground: Geometry | None = None
    """What a tile's chip shows, in degrees."""

    @property
    def captions(self) -> tuple[str, ...]:
        return tuple(filter(_WORD.search, self.written))

    def image(self) -> CaptionedImage:
        return CaptionedImage(
            self.name, self.key, self.image_id, self.split, self.captions, self.resolution_m, self.read
        )


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count`, spread from first to last."""
    count = min(count, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]
