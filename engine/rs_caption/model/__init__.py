"""Model folders, the networks, their two back ends, and the search for a true sentence."""

from rs_caption.model.caption import Caption
from rs_caption.model.captioner import Captioner
from rs_caption.model.card import Card, read_card
from rs_caption.model.loading import load_captioner

__all__ = ["Caption", "Captioner", "Card", "load_captioner", "read_card"]
