"""The model-labelled crops of `labels/tiles.tsv`, and how a sentence is judged against a label."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rs_caption.training.concepts import LEXICON, indices
from rs_caption.training.scenes.views import Crop

ATTRIBUTE_OF_CODE = {
    "bare": "bare land",
    "baseball": "baseball field",
    "court": "ball court",
    "golf": "golf course",
    "mountain": "mountains",
    "parking": "parking lot",
    "pitch": "sports field",
    "pool": "swimming pool",
    "tanks": "storage tanks",
}
_KINDS_OF_WATER = indices("river", "lake", "sea")


@dataclass(frozen=True)
class Label:
    main: tuple[int, ...]
    """The most dominant first."""
    present: frozenset[int] = frozenset()
    unsure: frozenset[int] = frozenset()

    @classmethod
    def of(cls, *main: str, unsure: Iterable[int] = ()) -> Self:
        return cls(tuple(LEXICON.index[name] for name in main), unsure=frozenset(unsure))

    @property
    def certain(self) -> set[int]:
        return LEXICON.with_parents((*self.main, *self.present))

    @property
    def possible(self) -> set[int]:
        named = {*self.main, *self.present, *self.unsure}
        if LEXICON.index["water"] in named:
            named |= _KINDS_OF_WATER
        return LEXICON.with_parents(named)

    def invented(self, claims: Iterable[int]) -> set[int]:
        return set(claims) - self.possible

    def covered(self, claims: Iterable[int]) -> int:
        """How many main things are named, by their own names or their family's."""
        families = {LEXICON.family(claim) for claim in claims}
        return sum(LEXICON.family(attribute) in families for attribute in self.main)

    def agrees(self, claims: frozenset[int]) -> bool:
        return self.covered(claims) > 0 and not self.invented(claims)


@dataclass(frozen=True)
class LabelledTile:
    crop: Crop
    split: str
    label: Label
    caption: str


def read_tiles(table: Path, data: Path) -> list[LabelledTile]:
    with table.open(encoding="utf-8", newline="") as stream:
        return [
            LabelledTile(
                Crop(data / row["image"], int(row["x"]), int(row["y"]), int(row["size"])),
                row["split"],
                Label(
                    _parse(row["main"]), frozenset(_parse(row["present"])), frozenset(_parse(row["unsure"]))
                ),
                row["caption"],
            )
            for row in csv.DictReader(stream, delimiter="\t")
        ]


def _parse(codes: str) -> tuple[int, ...]:
    return tuple(LEXICON.index[ATTRIBUTE_OF_CODE.get(code, code)] for code in codes.split())
