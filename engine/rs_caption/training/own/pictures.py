"""A user's captioned images, as examples to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rs_caption.model.card import Decoding
from rs_caption.model.chips import Chip, prepared
from rs_caption.model.voices import Voice
from rs_caption.training.data import CaptionedImage
from rs_caption.training.example import Example, Source


@dataclass(frozen=True)
class _Pixels:
    """Its text is part of the key to cached features, so it names the pixels and nothing else."""

    image: CaptionedImage

    def __repr__(self) -> str:
        return self.image.key


def examples_of(images: Sequence[CaptionedImage], size: int, posed: bool) -> list[Example]:
    return [
        Example(
            partial(picture, _Pixels(image), size, posed),
            Source.PICTURE,
            image.split,
            Voice.LAND_COVER if (image.resolution_m or 0) > Decoding.land_cover_m else Voice.MAP,
            captions=image.captions,
        )
        for image in images
    ]


def picture(pixels: _Pixels, size: int, posed: bool) -> Chip:
    return prepared(pixels.image.read(), size, posed)
