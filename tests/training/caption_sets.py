"""Tiny data sets in the layouts in which they are published. Each writer returns what a user would name."""

import csv
import json

import numpy as np
from PIL import Image

SCENES = {
    "forest": ((35, 85, 40), "Many green trees are in a forest ."),
    "desert": ((205, 180, 130), "It is a piece of yellow desert ."),
}
SAID = ["Many green trees are in a forest.", "It is a piece of yellow desert."]


def picture(number, size=64):
    """A mottled scene that is like no other number's; the kinds take turns."""
    colour, _ = scene_of(number)
    patches = np.clip(colour + np.random.default_rng(number).normal(0, 20, (16, 16, 1)), 0, 255)
    return Image.fromarray(patches.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)


def unseen():
    """Chips that are in no set. A model that has learnt one gives them the captions `SAID`."""
    return [np.asarray(picture(number, 224)) for number in (100, 101)]


def scene_of(number):
    return list(SCENES.values())[number % len(SCENES)]


def captions_of(number):
    return [scene_of(number)[1]] * 5


def save(number, path, size=64):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(number, size).save(path)


def split_of(number, count):
    """The last four are two for validation and two for testing."""
    return "train" if number < count - 4 else "val" if number < count - 2 else "test"


def write_karpathy(index, folder, names, size):
    images = []
    for number, name in enumerate(names):
        save(number, folder / name, size)
        sentences = [
            {"tokens": raw.split()[:-1], "raw": raw, "imgid": number, "sentid": 5 * number + place}
            for place, raw in enumerate(captions_of(number))
        ]
        ids = {"imgid": number, "sentids": [sentence["sentid"] for sentence in sentences]}
        images.append(
            {"filename": name, **ids, "split": split_of(number, len(names)), "sentences": sentences}
        )
    index.parent.mkdir(parents=True, exist_ok=True)
    index.write_text(json.dumps({"images": images, "dataset": index.parent.name}))


def write_rsicd(root, count=12):
    names = [f"{list(SCENES)[number % 2]}_{number}.jpg" for number in range(count)]
    write_karpathy(root / "annotations_rsicd" / "dataset_rsicd.json", root / "RSICD_images", names, 224)
    return root


def write_ucm(root, count=12, size=256):
    write_karpathy(root / "dataset.json", root / "imgs", [f"{n + 1}.tif" for n in range(count)], size)
    return root


def write_sydney(root, count=12):
    return write_ucm(root, count, 500)


def coco_id(number):
    return 9 + 1000 * number


def write_coco(root, count=12, year=2017):
    """As COCO has no test captions, the last four are all for validation."""
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    for part, numbers in {f"train{year}": range(count - 4), f"val{year}": range(count - 4, count)}.items():
        images, annotations = [], []
        for number in numbers:
            name = f"{f'COCO_{part}_' if year == 2014 else ''}{coco_id(number):012}.jpg"
            save(number, root / part / name)
            images.append({"license": 1, "file_name": name, "height": 64, "width": 64, "id": coco_id(number)})
            annotations += [
                {"image_id": coco_id(number), "id": 5 * number + place, "caption": caption}
                for place, caption in enumerate(captions_of(number))
            ]
        document = {
            "info": {"year": year},
            "licenses": [],
            "images": images,
            "annotations": annotations[::-1],
        }
        (root / "annotations" / f"captions_{part}.json").write_text(json.dumps(document))
        (root / "annotations" / f"instances_{part}.json").write_text(
            json.dumps({**document, "annotations": [{"image_id": images[0]["id"], "bbox": [0, 0, 1, 1]}]})
        )
    return root


def write_csv(root, count=12):
    """With no split."""
    for number in range(count):
        save(number, root / "photos" / f"{number}.png")
    with (root / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ((f"photos/{number}.png", scene_of(number)[1]) for number in range(count))
        csv.writer(file).writerows([("image", "caption"), *rows])
    return root / "captions.csv"
