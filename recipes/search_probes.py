"""Fits the lines that read from a tile's vector which things it shows, and in which colours."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from recipes.attributes import minimise
from recipes.calibration import logistic
from recipes.labels import LEXICON
from rs_caption.models.encoders.siglip2 import WIDTH
from rs_caption.models.spaces import sigmoid
from rs_caption.models.taxonomy import Grammar, things
from rs_caption.search.probes import (
    Floats,
    QueryMap,
    unit,
)
from rs_caption.search.words import COLOURS, terms_of

log = logging.getLogger(__name__)

Flags = NDArray[np.bool_]
Colours = dict[int, list[tuple[set[str], Floats]]]

PROBE_SPREAD, OFFSET_SPREAD, COLOUR_SPREAD = 7.0, 1.5, 4.0
"""How far a probe's weights and its offset are expected to lie from those that its texts give."""
WHITENING = 0.2
"""A probe's spread falls as this power of an axis's variance, since wide axes tell sensors apart."""
LEAST_PREVALENCE = 0.02
"""People search where a thing may well be, so it is taken to be no rarer than this."""
FOLDS = 3


@dataclass(frozen=True)
class Chips:
    embeddings: Floats
    labels: Flags
    """A column for each of `things()`, with the wider kinds filled in."""
    known: Flags
    folds: NDArray[np.int_]
    """By scene. A drawn chip is in none, as it says little of how scores hold on real ones."""
    captions: NDArray[np.object_]

    def __getitem__(self, rows: Flags) -> "Chips":
        return Chips(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def is_complete(self) -> Flags:
        """The real chips that were labelled for every thing."""
        return (self.known.mean(1) > 0.9) & (self.folds >= 0)


def whitened_logistic(features: Floats, labels: Flags, weights: Floats) -> Floats:
    """Whitened first, as these features differ in scale and go together."""
    shares = weights / weights.sum()
    variances, axes = np.linalg.eigh((features.T * shares) @ features.astype(float))
    whitening = axes / np.sqrt(variances + 1e-9)
    given = (features @ whitening, labels, shares * len(shares))
    return (whitening @ logistic(*(torch.tensor(array, dtype=torch.float32) for array in given))).astype("f4")


def fit_probes(chips: Chips, texts: Floats, mean_image: Floats) -> Floats:
    """Scaled to hold on scenes that they were not fitted on. Rare things come out too unsure otherwise."""
    start, values = _zero_shot(chips, texts, mean_image), np.zeros(chips.labels.shape, np.float32)
    for is_held in (chips.folds == fold for fold in range(FOLDS)):
        values[is_held] = _values(_probes(chips[~is_held], start, mean_image), chips[is_held])
    held, values = chips[chips.is_complete], values[chips.is_complete]
    probes, weights = _probes(chips, start, mean_image), _thinned(held, held.known.astype(np.float32))
    is_rare = held.labels.mean(0) < LEAST_PREVALENCE
    for kind, own in {"Rare things": is_rare, "Common things": ~is_rare}.items():
        used = held.known & own & held.labels.any(0)
        terms = np.column_stack([values[used], np.ones(used.sum())])
        slope, offset = whitened_logistic(terms, held.labels[used], weights[used])
        probes[own] *= slope
        probes[own, -1] += offset
        log.info("%s: log odds times %.2f, plus %.2f", kind, slope, offset)
        _report(sigmoid(slope * values[used] + offset), held.labels[used], weights[used])
    return probes


def _zero_shot(chips: Chips, texts: Floats, mean_image: Floats) -> Floats:
    """A line for each thing from its texts alone, on the scale that suits the rarer things."""
    chips, centred = chips[chips.is_complete], unit(texts - texts.mean(0))
    usual = centred @ mean_image
    features = np.stack(np.broadcast_arrays(chips.embeddings @ centred.T - usual, usual, 1), -1)
    used = chips.known & (chips.labels.mean(0) < 0.08) & chips.labels.any(0)
    slope, by_usual, offset = whitened_logistic(features[used], chips.labels[used], np.ones(used.sum(), "f4"))
    return np.column_stack([slope * centred, (by_usual - slope) * usual + offset])


def _thinned(chips: Chips, weights: Floats) -> Floats:
    """The chips without a rare thing weigh less, so that it has the `LEAST_PREVALENCE`."""
    positives = (weights * chips.labels).sum(0)
    thinning = np.minimum(1, (positives + 2) / (LEAST_PREVALENCE * weights.sum(0)))
    return weights * np.where(chips.labels, 1, thinning)


def _probes(chips: Chips, start: Floats, mean_image: Floats) -> Floats:
    """Logistic regression that is drawn to `start`, so a thing with few examples keeps near its texts."""
    weights = _thinned(
        chips, np.where(chips.is_complete, 0.5, 0.25)[:, None].astype(np.float32) * chips.known
    )
    x, y, w, before = (
        torch.tensor(array, dtype=torch.float32)
        for array in (chips.embeddings - mean_image, chips.labels, weights, _values(start, chips))
    )
    variances, axes = torch.linalg.eigh(x.T.cov())
    x, spreads = x @ axes, PROBE_SPREAD * (variances / variances.mean() + 0.05) ** -WHITENING
    spread = pad(spreads, (0, 1), value=OFFSET_SPREAD)[:, None]
    curvature = pad(2 * variances, (0, 1), value=0.5)[:, None] * (w * y).sum(0)
    step = (spread**-2 + curvature).rsqrt()  # so that rare and common things converge together
    free = torch.zeros_like(step, requires_grad=True)

    def loss() -> Tensor:
        change = free * step
        misfit = binary_cross_entropy_with_logits(
            before + x @ change[:-1] + change[-1], y, w, reduction="sum"
        )
        return misfit + (change / spread).square().sum() / 2

    minimise(loss, [free], 45)
    change = (free * step).detach()
    lines = (axes @ change[:-1]).T.numpy()
    return (start + np.column_stack([lines, change[-1].numpy() - lines @ mean_image])).astype(np.float32)


def _values(lines: Floats, chips: Chips) -> Floats:
    return chips.embeddings @ lines[:, :-1].T + lines[:, -1]


def _report(chances: Floats, labels: Flags, weights: Floats) -> None:
    for low, high in ((0.05, 0.3), (0.3, 0.5), (0.5, 0.8), (0.8, 1)):
        if (own := (chances > low) & (chances <= high)).any():
            right = np.average(labels[own], weights=weights[own])
            log.info("  Held-out scenes: %d scores from %g to %g, %.2f right", own.sum(), low, high, right)


def colours_of(captions: Sequence[str], pictures: Floats) -> Colours:
    """For each thing of no wider kind, the pictures whose captions give its colours, with those."""
    said = defaultdict[tuple[int, bytes], set[str]](set)
    pattern = re.compile(rf"\b((?:(?:{'|'.join(COLOURS)})(?: and | |-))+)(\w+ ?\w*)")
    for caption, picture in zip(captions, pictures, strict=True):
        for colours, following in pattern.findall(caption.lower().replace("gray", "grey")):
            if name := next(terms_of(following)).thing:
                key = LEXICON.family(LEXICON.index[name]), picture.tobytes()
                said[key].update(word for word in COLOURS if word in colours)
    found: Colours = defaultdict(list)
    for (thing, stored), own in said.items():
        found[thing].append((own, np.frombuffer(stored, np.float32)))
    return found


def with_colours(model: QueryMap, colours: Colours) -> QueryMap:
    """One direction a colour serves all things. No thing counts for more than 400 pictures."""
    rows = [(thing, own, picture) for thing, said in colours.items() for own, picture in said]
    families = torch.tensor([thing for thing, *_ in rows])
    x = torch.tensor(np.array([picture for *_, picture in rows]) - model.mean_image)
    y = torch.tensor([[colour in own for colour in COLOURS] for _, own, _ in rows]).float()
    w = (400 / families.bincount()[families, None]).clip(max=1)
    free = [torch.zeros(size, len(COLOURS), requires_grad=True) for size in (WIDTH, len(things()), 1)]
    directions, offsets, shared = free
    # A car on a street of red roofs is no likelier to be red.
    is_large = torch.tensor([[thing.grammar not in (Grammar.VEHICLE, Grammar.VESSEL)] for thing in things()])

    def loss() -> Tensor:
        log_odds = COLOUR_SPREAD * is_large[families] * (x @ directions) + offsets[families] + shared
        misfit = binary_cross_entropy_with_logits(log_odds, y, w, reduction="sum")
        return misfit + (directions.square().sum() + offsets.square().sum()) / 2

    minimise(loss, free, 80)
    lines = COLOUR_SPREAD * directions.detach().numpy().T
    own = torch.hstack([offsets + shared, is_large]).detach().numpy()
    colouring = own[list(map(LEXICON.family, range(len(things()))))]
    return replace(model, colours=np.column_stack([lines, -lines @ model.mean_image]), colouring=colouring)
