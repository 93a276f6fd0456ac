"""One image with its captions, whatever it was read from."""

from collections.abc import Callable
from dataclasses import dataclass

from rs_caption.model.chips import Chip


@dataclass(frozen=True)
class CaptionedImage:
    name: str
    """For messages: a path, or a layer and a tile's id."""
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
