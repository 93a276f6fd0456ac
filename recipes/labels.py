"""The model-labelled crops of `labels/`, and how a sentence is judged against a label."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from recipes.views import Crop
from rs_caption.datasets.splits import TRAIN
from rs_caption.models.taxonomy import Lexicon, things

LABELS = Path(__file__).resolve().parents[1] / "labels"
THINGS = things()
LEXICON = Lexicon(THINGS)
EVERYTHING = frozenset(range(len(THINGS)))
FINE_M = 0.5


def indices(*names: str) -> frozenset[int]:
    return frozenset(LEXICON.index[name] for name in names)


_LISTS = "main", "present", "unsure"
_KINDS_OF_WATER = indices("river", "canal", "stream", "lake", "pond", "sea")


@dataclass(frozen=True)
class Label:
    main: frozenset[int]
    present: frozenset[int] = frozenset()
    unsure: frozenset[int] = frozenset()
    checked: frozenset[int] = EVERYTHING
    """The things that the labeller looked for."""

    @property
    def certain(self) -> set[int]:
        return LEXICON.with_parents(self.main | self.present)

    @property
    def possible(self) -> set[int]:
        named = self.main | self.present | self.unsure
        return LEXICON.with_parents(named | _KINDS_OF_WATER if LEXICON.index["water"] in named else named)

    @property
    def absent(self) -> set[int]:
        """A thing that was not looked for is absent only where its wider kind is."""
        ruled_out = self.checked - self.possible
        return {thing for thing in EVERYTHING - self.possible if ruled_out & LEXICON.with_parents([thing])}

    def covered(self, claims: Iterable[int]) -> int:
        """How many main things are named, by their own names or their family's."""
        families = {LEXICON.family(claim) for claim in claims}
        return sum(LEXICON.family(thing) in families for thing in self.main)

    def agrees(self, claims: frozenset[int]) -> bool:
        return self.covered(claims) > 0 and not claims & self.absent


@dataclass(frozen=True)
class LabelledCrop:
    crop: Crop
    split: str
    scene: str
    """Crops of one scene are never parted by a fold."""
    resolution_m: float
    label: Label
    caption: str


def read_commits() -> dict[str, str]:
    """For each repository of open imagery."""
    return {row["repository"]: row["commit"] for row in _rows("sources.tsv")}


def read_crops(data: Path) -> list[LabelledCrop]:
    first = indices(*(LABELS / "first-things.txt").read_text("utf-8").splitlines())
    crops = []
    for table in ("tiles.tsv", "open.tsv"):
        for row in _rows(table):
            main, present, unsure = (indices(*filter(None, row[key].split(","))) for key in _LISTS)
            label = Label(main, present, unsure, first if row.get("checked") == "first" else EVERYTHING)
            crop = Crop(row["image"], int(row["x"]), int(row["y"]), int(row["size"]), data)
            scene, resolution_m = row.get("scene", row["image"]), float(row.get("resolution_m", FINE_M))
            crops.append(
                LabelledCrop(
                    crop, row.get("split", TRAIN), scene, resolution_m, label, row.get("caption", "")
                )
            )
    return crops


def _rows(table: str) -> list[dict[str, str]]:
    with (LABELS / table).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))
