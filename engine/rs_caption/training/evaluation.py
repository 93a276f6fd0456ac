"""Caption one split of a data set, or take its captions from a COCO results file."""

import json
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from rs_caption.errors import InputError, OutputError
from rs_caption.model import Captioner
from rs_caption.model.pictures import read_picture
from rs_caption.training.datasets import CaptionedImage, read_dataset

Split = dict[int, CaptionedImage]
"""By `image_id`: the image's place in its data set, from 0."""


def read_split(data: Path, name: str) -> Split:
    images = read_dataset(data)
    if split := {
        place: image for place, image in enumerate(images) if image.split == name and image.captions
    }:
        return split
    names = ", ".join(sorted({image.split for image in images})) or "none"
    raise InputError(f'{data} has no captioned image in the split "{name}". Its splits: {names}.')


def caption_split(split: Split, captioner: Captioner) -> list[str]:
    paths = [image.path for image in split.values()]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"{len(missing)} of the split's {len(paths)} images are missing, such as {missing[0]}."
        )
    captions: list[str] = []
    size = max(32, captioner.batch_size)
    with tqdm(total=len(paths), unit="image", disable=None, leave=False) as bar:
        for start in range(0, len(paths), size):
            done = captioner.caption([read_picture(path) for path in paths[start : start + size]])
            captions += [caption.text for caption in done]
            bar.update(len(done))
    return captions


def write_predictions(path: Path, split: Split, captions: Sequence[str]) -> None:
    results = [{"image_id": key, "caption": caption} for key, caption in zip(split, captions, strict=True)]
    try:
        path.write_text(json.dumps(results, indent=1), "utf-8")
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def read_predictions(path: Path, split: Split) -> list[str]:
    try:
        captions = {
            int(result["image_id"]): str(result["caption"]) for result in json.loads(path.read_bytes())
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f'{path} is not a COCO results file: UTF-8 JSON such as [{{"image_id": 0, "caption": "…"}}].'
        ) from error
    if missing := split.keys() - captions.keys():
        raise InputError(
            f"{path} lacks {len(missing)} of the split's images, such as image_id {min(missing)}."
        )
    return [captions[key] for key in split]
