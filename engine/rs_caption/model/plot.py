"""Show where the decoder looked for each word."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rs_caption.errors import OutputError
from rs_caption.model.backend import Floats
from rs_caption.model.caption import Caption
from rs_caption.model.chips import Chip, resized

PANEL, LABEL, GAP, COLUMNS = 176, 26, 6, 8
DIMMEST = 0.22


def save_attention_plot(described: Sequence[tuple[Chip, Caption]], path: Path) -> None:
    """Each picture starts a row, and comes again for each word, dimmed except where the word looked."""
    rows = []
    for chip, caption in described:
        picture = resized(chip, PANEL)
        maps = () if caption.attention is None else caption.attention
        panels = [
            ("", picture),
            *((w, _lit(picture, m)) for w, m in zip(caption.text.split(), maps, strict=True)),
        ]
        rows += [panels[start : start + COLUMNS] for start in range(0, len(panels), COLUMNS)]
    width, height = PANEL + GAP, PANEL + LABEL + GAP
    sheet = Image.new("RGB", (GAP + width * max(map(len, rows)), GAP + height * len(rows)), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for row, panels in enumerate(rows):
        for column, (word, pixels) in enumerate(panels):
            left, top = GAP + column * width, GAP + row * height
            pen.text((left, top + 2), word, "black", font)
            sheet.paste(Image.fromarray(pixels), (left, top + LABEL))
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(
            f"Cannot write {path}: {reason}. Name a .png file in a folder that exists."
        ) from error


def _lit(picture: Chip, attention: Floats) -> Chip:
    heat = Image.fromarray(attention / attention.max()).resize((PANEL, PANEL), Image.Resampling.BICUBIC)
    light = np.sqrt(np.clip(np.asarray(heat), 0, 1))[..., None]
    return np.asarray(picture * (DIMMEST + (1 - DIMMEST) * light)).astype(np.uint8)
