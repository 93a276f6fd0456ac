"""Everything that the default model learns from or is validated on. No test picture is among it."""

from functools import partial
from pathlib import Path

from rs_caption.model.voices import Voice
from rs_caption.training.data import CaptionedImage, read_data
from rs_caption.training.data.files import file_entry
from rs_caption.training.data.splits import TRAIN, VALIDATION
from rs_caption.training.example import Example, Source
from rs_caption.training.labels import read_tiles
from rs_caption.training.scenes import views
from rs_caption.training.scenes.labelled import drawn_examples

CAPTION_SETS = {"rsicd": Voice.RSICD, "ucm": Voice.UCM}
# NAIP's tiles are the only ones cut by a real grid, and are few, so they are seen more often.
DEGRADED_VIEWS = {"naip": 2}
DRAWN_SCALE = {TRAIN: 1.0, VALIDATION: 0.06}


def gather_examples(data: Path, table: Path) -> list[Example]:
    examples = [
        Example(
            partial(views.whole, Path(image.name)), Source.PICTURE, image.split, voice, None, image.captions
        )
        for name, voice in CAPTION_SETS.items()
        for image in read_data([data / name])
        if image.split in (TRAIN, VALIDATION)
    ]
    tiles = read_tiles(table, data)
    for number, tile in enumerate(tiles):
        example = partial(
            Example, split=tile.split, voice=Voice.MAP, label=tile.label, captions=(tile.caption,)
        )
        examples.append(example(partial(views.plain, tile.crop), Source.TILE))
        for view in range(DEGRADED_VIEWS.get(tile.crop.path.parent.name, 1)):
            examples.append(example(partial(views.degraded, tile.crop, 10 * number + view), Source.DEGRADED))
    for split, scale in DRAWN_SCALE.items():
        examples += drawn_examples(tiles, split, scale)
    return examples


def fitted_pictures(data: Path, table: Path) -> list[CaptionedImage]:
    """The files behind the training examples, for `trained_on`."""
    whole = [image for image in read_data([data / name for name in CAPTION_SETS]) if image.split == TRAIN]
    cropped = {tile.crop.path for tile in read_tiles(table, data) if tile.split == TRAIN}
    return whole + [file_entry(path.parent, path.name, 0, "").image() for path in cropped]
