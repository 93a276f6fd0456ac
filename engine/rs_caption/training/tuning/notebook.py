"""All that a model was corrected on. It stays in the folder, so that a later lesson loses no earlier one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from rs_caption.cache import cache_folder
from rs_caption.errors import ModelError
from rs_caption.model.card import Card
from rs_caption.model.encoders import StoredEncoder
from rs_caption.model.voices import Voice
from rs_caption.training.data import CaptionedImage
from rs_caption.training.features import Features
from rs_caption.training.own.pictures import examples_of

NOTEBOOK = "lessons.safetensors"


class Page(NamedTuple):
    """One tile, by its features; no pixels are kept."""

    captions: tuple[str, ...]
    """Empty for a tile that only shows what else the user's imagery holds."""
    coarse: bool
    summary: Tensor
    regions: Tensor


Notebook = dict[str, Page]
"""By each tile's key."""


def pages_of(images: Sequence[CaptionedImage], card: Card) -> Notebook:
    examples = examples_of(images, card.backbone.input_size, card.posed)
    features = Features([e.drawing for e in examples], StoredEncoder.of(card), cache_folder("features"))
    return {
        image.key: Page(
            image.captions,
            example.voice == Voice.LAND_COVER,
            torch.from_numpy(features.summary([row])[0]),
            torch.from_numpy(features.regions([row])[0]) if image.captions else torch.empty(0),
        )
        for row, (image, example) in enumerate(zip(images, examples, strict=True))
    }


def read_notebook(card: Card) -> Notebook:
    if not card.learnt:
        return {}
    try:
        arrays = safetensors.torch.load(card.read(NOTEBOOK))
        return {
            key: Page(tuple(captions), coarse, arrays[f"{key}.summary"], arrays[f"{key}.regions"])
            for key, captions, coarse in json.loads(arrays["index"].numpy().tobytes())
        }
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise ModelError(f"{card.path(NOTEBOOK)} is damaged. Copy the model folder again.") from error


def save_notebook(folder: Path, notebook: Notebook) -> None:
    index = json.dumps([(key, page.captions, page.coarse) for key, page in notebook.items()])
    arrays = {"index": torch.frombuffer(bytearray(index.encode()), dtype=torch.uint8)}
    for key, page in notebook.items():
        arrays |= {f"{key}.summary": page.summary, f"{key}.regions": page.regions}
    (folder / NOTEBOOK).write_bytes(safetensors.torch.save(arrays))
