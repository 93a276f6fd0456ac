"""Which model a request means, where the user left that open."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rs_caption.errors import ModelError
from rs_caption.layer import reading
from rs_caption.model.card import built_in_with, read_card

DEFAULT, FAST = "default", "fast"


def model_of(layer: Path, known_models: Sequence[str]) -> str:
    """The built-in or known model that made the layer; the default for a new layer, or if none did."""
    if not reading.is_caption_layer(layer):
        return DEFAULT
    info = reading.read_info(layer)
    for model in known_models:
        with suppress(ModelError):  # the folder may be damaged, or on a disk that is not there
            card = read_card(model)
            if card.name == info.model_name and card.digest == info.model_digest:
                return model
    return built_in_with(info.model_digest) or DEFAULT
