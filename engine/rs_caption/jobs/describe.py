"""One caption for a whole picture, which needs no place on the map."""

from pathlib import Path

from rs_caption import raster
from rs_caption.model import Caption, Captioner, pictures
from rs_caption.model.chips import Chip, resized


def describe(path: Path, captioner: Captioner, sentences: int) -> tuple[Chip, Caption]:
    """The picture, made small, and its caption with each word's attention."""
    size = captioner.card.backbone.input_size
    if pictures.is_photo(path):
        pixels, resolution_m = pictures.read_picture(path), None
    else:
        picture = raster.read_picture(path)
        pixels = picture.pixels
        # The model sees the picture shrunk, and so coarser than it is stored.
        resolution_m = picture.resolution_m and picture.resolution_m * max(1, max(pixels.shape[:2]) / size)
    (caption,) = captioner.caption([pixels], [resolution_m], attention=True, sentences=sentences)
    return resized(pixels, size), caption
