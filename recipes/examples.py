"""Every chip that the built-in models learn from or are validated on. No test picture is among them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from random import Random

import numpy as np
from numpy.typing import NDArray

from recipes import drawings, views
from recipes.drawings import Ground
from recipes.labels import FINE_M, LEXICON, THINGS, Label, LabelledCrop, indices
from rs_caption.datasets.splits import TRAIN
from rs_caption.models.taxonomy import Grammar
from rs_caption.training.features import ChipMaker

# What spreads over a whole crop, so that any large part of the crop shows it.
SPREADING = indices(
    "houses", "buildings", "industrial", "forest", "trees", "grass", "shrubs", "farmland", "bare land",
    "desert", "mountains",
)  # fmt: skip
FINEST_COARSE_M, LEAST_SHARP = 4, 170
UNDER_SNOW = indices("grass", "shrubs", "farmland", "bare land", "desert")
WATER, CLOUD, SNOW, MOUNTAINS = map(indices, ("water", "cloud", "snow", "mountains"))
BURN, FLOOD, HOMES = indices("burn scar"), indices("flooding"), indices("houses", "buildings")
WILD = indices("forest", "mountains", "shrubs", "trees", "dirt road", "village")
HAZE, FOREST, COUNTRY = indices("haze"), indices("forest"), indices("river", "road", "town", "village")
RENDERINGS = {index for index, thing in enumerate(THINGS) if thing.grammar == Grammar.RENDERING}
LOWLAND = HOMES | indices("road", "trees", "grass", "farmland")


class View(Enum):
    PLAIN = auto()
    DEGRADED = auto()
    NOISY = auto()
    """It follows its plain view, and differs from that by one grey level."""
    DRAWN = auto()


@dataclass(frozen=True)
class Example:
    maker: ChipMaker
    view: View
    label: Label
    scene: str
    split: str = TRAIN
    resolution_m: float = FINE_M
    caption: str = ""
    extents: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    """For a drawn scene, the share of each region that some things cover."""

    @property
    def is_open(self) -> bool:
        """Whether it is real imagery from outside the benchmarks, whose crops all have a sentence."""
        return not self.caption and self.view != View.DRAWN

    @property
    def crops(self) -> list[views.Crop]:
        """The real imagery that it shows, or is drawn over."""
        return [part for part in self.maker.args if isinstance(part, views.Crop)]

    @property
    def source(self) -> str:
        """The repository of an open chip, or of the crop under a drawing. Any other picture is its own."""
        image = next((crop.image for crop in self.crops), self.scene)
        return image.split("/")[1] if image.startswith("open/") else image


def gather_examples(crops: Sequence[LabelledCrop]) -> list[Example]:
    examples = []
    for one in crops:
        example = partial(
            Example,
            label=one.label,
            scene=one.scene,
            split=one.split,
            resolution_m=one.resolution_m,
            caption=one.caption,
        )
        # RSICD and UCM have crops enough, and the other imagery few.
        is_scarce, is_open, lot = (
            not one.crop.image.startswith(("rsicd", "ucm")),
            not one.caption,
            one.crop.seed,
        )
        examples.append(example(partial(views.plain, one.crop), View.PLAIN))
        if lot % (2 if is_open else 12) == 1:
            examples.append(example(partial(views.noisy, one.crop), View.NOISY))
        if is_scarce or lot % 2 == 0:
            examples.append(example(partial(views.degraded, one.crop), View.DEGRADED))
        if lot // 12 % (2 if is_open else 8) == 0 and one.label.possible.isdisjoint(RENDERINGS):
            examples.append(example(partial(views.dim, one.crop), View.DEGRADED))
        if one.resolution_m < FINEST_COARSE_M and (is_scarce or lot % 4 == 1):
            examples.append(example(partial(views.softened, one.crop), View.DEGRADED))
        if is_scarce or lot // 96 % 2 == 0:
            examples.append(example(partial(views.mishandled, one.crop), View.DEGRADED))
        if (
            one.split == TRAIN
            and one.label.main
            and one.resolution_m < FINEST_COARSE_M
            and (soft := _enlarged(one))
        ):
            examples.append(example(soft[0], View.DEGRADED, label=soft[1]))
    return [*examples, *_Chooser([one for one in crops if one.split == TRAIN]).examples()]


def _enlarged(one: LabelledCrop) -> tuple[ChipMaker, Label] | None:
    """Only the main things are sure to show. The middle alone is taken where one thing fills the crop."""
    label, lot = one.label, one.crop.seed // 12
    has_water = bool(WATER & LEXICON.with_parents(label.main))
    if lot % (3 if has_water else 7):
        return None
    is_filled = len(label.main) == 1 and label.main <= SPREADING | indices("water", "sea")
    lesser = Label(label.main, unsure=label.present | label.unsure, checked=label.checked)
    return partial(views.enlarged, one.crop, 2.5 if is_filled else 1), lesser


Scene = tuple[ChipMaker, Label, dict[int, NDArray[np.float32]]]


def _covering(things: frozenset[int], share: float) -> dict[int, NDArray[np.float32]]:
    """One share for the whole chip, where the regions' own are not known."""
    return dict.fromkeys(things, np.full(1, share, np.float32))


def _overlaid(under: Label, thing: frozenset[int], standing: frozenset[int], maybe: frozenset[int]) -> Label:
    """Only what is `standing` is sure to show through the thing."""
    return Label(thing | standing, unsure=maybe.union(under.possible), checked=under.checked | thing)


class _Chooser:
    """Chooses what to draw, and labels it from the choice."""

    def __init__(self, crops: Sequence[LabelledCrop]) -> None:
        self._crops = [one for one in crops if one.caption]
        self._even = [one for one in self._crops if len(one.label.main) <= 2 and one.label.main <= SPREADING]
        self._pure = [one for one in self._even if len(one.label.main) == 1 and len(one.label.present) <= 1]
        # Large roofs are often white already, and must not teach snow.
        self._snowable = [
            one for one in self._even if not one.label.main & indices("buildings", "industrial")
        ]
        # The real fires' scenes are left out, so that they can check what the drawings teach.
        fires = {one.scene for one in crops if one.label.possible >= BURN}
        self._burnable = [
            one
            for one in crops
            if one.label.main and one.label.main <= WILD and one.scene not in fires
            if one.resolution_m >= FINEST_COARSE_M or one.label.main >= MOUNTAINS
            if one.crop.size >= LEAST_SHARP
        ]
        self._countryside = [
            one
            for one in crops
            if one.resolution_m >= 1 and one.label.main and one.label.main <= SPREADING | COUNTRY
            if one.label.possible.isdisjoint(CLOUD | HAZE | SNOW)
        ]
        self._woods = [
            one.crop
            for one in self._crops
            if one.label.main == FOREST and one.label.possible <= LEXICON.with_parents(FOREST)
            if one.crop.size >= LEAST_SHARP
        ]
        self._floodable = [one for one in self._crops if one.label.main & HOMES and one.label.main <= LOWLAND]

    def examples(self) -> Iterator[Example]:
        counts: dict[Callable[[Random, int], Scene], int] = {
            self.open_water: 250,
            self.soft_water: 250,
            self.canopy: 250,
            self.hazy_canopy: 200,
            self.cloud: 350,
            self.cumulus: 400,
            self.overcast: 120,
            self.snow: 200,
            self.burn: 240,
            self.flood: 200,
            self.hillshade: 120,
            self.night_lights: 80,
            self.blank: 100,
            self.adjoining: 500,
        }
        for choose, count in counts.items():
            for name in (f"{choose.__name__} {number}" for number in range(count)):
                rng = Random(name)  # nosec B311
                maker, label, extents = choose(rng, rng.getrandbits(32))
                yield Example(maker, View.DRAWN, label, name, extents=extents)

    def open_water(self, rng: Random, seed: int) -> Scene:
        return partial(drawings.open_water, seed), Label(WATER), _covering(WATER, 1)

    def soft_water(self, rng: Random, seed: int) -> Scene:
        return partial(drawings.soft_water, seed), Label(WATER), _covering(WATER, 1)

    def canopy(self, rng: Random, seed: int) -> Scene:
        maker = partial(drawings.canopy, seed, *rng.sample(self._woods, 6))
        return maker, Label(FOREST, unsure=HAZE), _covering(FOREST, 1)

    def hazy_canopy(self, rng: Random, seed: int) -> Scene:
        maker = partial(drawings.hazy_canopy, seed, *rng.sample(self._woods, 6))
        return maker, Label(FOREST | HAZE, unsure=CLOUD), _covering(FOREST, 1)

    def cloud(self, rng: Random, seed: int) -> Scene:
        ground, below = self._ground(rng, self._even, water=0.35)
        share = 1.0 if rng.random() < 0.3 else round(rng.uniform(0.2, 0.8), 2)
        label = Label(CLOUD, unsure=HAZE)
        if share < 1:
            label = Label(CLOUD | below.main, unsure=label.unsure.union(below.possible))
        return partial(drawings.cloud, ground, share, seed), label, _covering(CLOUD, share)

    def cumulus(self, rng: Random, seed: int) -> Scene:
        one, share = rng.choice(self._countryside), round(rng.uniform(0.05, 0.4), 2)
        label = _overlaid(one.label, CLOUD, one.label.main, HAZE)
        return partial(drawings.cumulus, one.crop, share, seed), label, _covering(CLOUD, share)

    def overcast(self, rng: Random, seed: int) -> Scene:
        maker = partial(drawings.overcast, rng.choice(self._countryside).crop, seed)
        return maker, Label(CLOUD, unsure=HAZE), _covering(CLOUD, 1)

    def snow(self, rng: Random, seed: int) -> Scene:
        steep = rng.random() < 0.3
        one = rng.choice([one for one in self._snowable if (one.label.main >= MOUNTAINS) == steep])
        standing = one.label.main - UNDER_SNOW
        share = rng.uniform(*((0.55, 0.95) if steep else (0.3, 0.6) if standing else (0.85, 0.999)))
        relief = rng.uniform(0.5, 1) if steep else rng.uniform(0.08, 0.4)
        unsure = indices("bare land", "rock", "glacier").union(one.label.possible - UNDER_SNOW)
        maker = partial(drawings.snow, one.crop, round(share, 3), round(relief, 2), seed)
        return (
            maker,
            Label(SNOW | standing, unsure=unsure, checked=one.label.checked),
            _covering(SNOW, share),
        )

    def burn(self, rng: Random, seed: int) -> Scene:
        one, share = rng.choice(self._burnable), round(rng.uniform(0.3, 0.95), 2)
        label = _overlaid(one.label, BURN, one.label.main & MOUNTAINS, indices("bare land", "mountains"))
        return partial(drawings.burn_scar, one.crop, share, seed), label, _covering(BURN, share)

    def flood(self, rng: Random, seed: int) -> Scene:
        one, share = rng.choice(self._floodable), round(rng.uniform(0.3, 0.65), 2)
        label = _overlaid(one.label, FLOOD, one.label.main & HOMES, frozenset())
        return partial(drawings.flood, one.crop, share, seed), label, _covering(FLOOD, share)

    def hillshade(self, rng: Random, seed: int) -> Scene:
        return partial(drawings.hillshade, seed), Label(indices("shaded relief")), {}

    def night_lights(self, rng: Random, seed: int) -> Scene:
        return partial(drawings.night_lights, seed), Label(indices("night lights")), {}

    def blank(self, rng: Random, seed: int) -> Scene:
        return partial(drawings.blank, rng.choice(self._crops).crop, seed), Label(indices("blank")), {}

    def adjoining(self, rng: Random, seed: int) -> Scene:
        sides = [self._ground(rng, self._pure, water=0.45), self._ground(rng, self._pure, water=0)]
        rng.shuffle(sides)
        (first, one), (second, other) = sides
        label = Label(
            one.main | other.main,
            unsure=frozenset(one.possible | other.possible),
            checked=one.checked & other.checked,
        )
        share = drawings.second_share(seed)
        extents = dict.fromkeys(LEXICON.with_parents(one.main) - other.possible, 1 - share)
        extents |= dict.fromkeys(LEXICON.with_parents(other.main) - one.possible, share)
        return partial(drawings.adjoining, first, second, seed), label, extents

    def _ground(self, rng: Random, among: Sequence[LabelledCrop], water: float) -> tuple[Ground, Label]:
        one = rng.choice(among)
        return (None, Label(WATER)) if rng.random() < water else (one.crop, one.label)
