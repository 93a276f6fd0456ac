"""Caption sets in the Karpathy-style JSON in which RSICD, UCM and Sydney are published."""

import json
from dataclasses import dataclass
from pathlib import Path

from rs_caption.errors import InputError

IMAGE_FOLDERS = ("images", "RSICD_images", "imgs")


@dataclass(frozen=True)
class CaptionedImage:
    path: Path
    split: str
    captions: tuple[str, ...]


def read_dataset(location: Path) -> list[CaptionedImage]:
    """`location` is the JSON file, or the folder that holds it."""
    index = (
        min(location.glob("dataset*.json"), default=location / "dataset.json")
        if location.is_dir()
        else location
    )
    folders = [index.parent / name for name in IMAGE_FOLDERS]
    folder = next(filter(Path.is_dir, folders), folders[0])
    try:
        return [
            CaptionedImage(
                folder / image["filename"],
                str(image["split"]).strip().lower(),
                tuple(str(sentence["raw"]) for sentence in image["sentences"] if sentence["raw"]),
            )
            for image in json.loads(index.read_bytes())["images"]
        ]
    except OSError as error:
        raise InputError(
            f"Cannot read {index}: {error.strerror}. Name a data set's folder or JSON."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{index} is not valid JSON in UTF-8: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(
            f'{index} is not a caption set. It should be {{"images": [{{"filename", "split", '
            '"sentences": [{"raw"}]}]}.'
        ) from error
