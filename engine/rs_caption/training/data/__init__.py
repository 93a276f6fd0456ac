"""Captioned images, from data sets as they are published and from corrected caption layers."""

from rs_caption.training.data.image import CaptionedImage
from rs_caption.training.data.reading import read_data, uncorrected_tiles
from rs_caption.training.data.splits import PROTOCOLS

__all__ = ["PROTOCOLS", "CaptionedImage", "read_data", "uncorrected_tiles"]
