"""One chip to learn from."""

from dataclasses import dataclass
from enum import Enum, auto

from rs_caption.model.voices import Voice
from rs_caption.training.features import Drawing
from rs_caption.training.labels import Label


class Source(Enum):
    PICTURE = auto()
    """A whole picture of a caption set, which has sentences but no label."""
    TILE = auto()
    DEGRADED = auto()
    DRAWN = auto()


@dataclass(frozen=True)
class Example:
    drawing: Drawing
    source: Source
    split: str
    voice: Voice
    label: Label | None = None
    captions: tuple[str, ...] = ()
    """As they were written."""
