"""Set each thing's threshold, and the confidence, on real scenes that the tagger was not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from recipes.attributes import Priors, balanced, minimise, targets_of
from recipes.examples import RENDERINGS, Example
from recipes.labels import LEXICON, THINGS
from rs_caption.models.decoding.generator import signals
from rs_caption.models.decoding.planner import SAYABLE, Planner
from rs_caption.models.taxonomy import Attribute, Grammar

PRECISION = 0.8
UNSEEN_FINDS = 10.0
"""Credited to every thing, so that one with no example is allowed a false alarm or two."""
SHIFTS = torch.arange(0, -3.1, -0.25)
BLUR = 0.25
"""A negative this near the threshold counts as part of a false alarm."""
OPEN_WEIGHT = 3.0
"""Open imagery is more like users' maps than RSICD and UCM are."""


class Calibration(NamedTuple):
    shifts: Tensor
    """To add to the verdicts' biases."""
    attributes: tuple[Attribute, ...]
    confidence: tuple[float, ...]
    about: dict[str, Any]


def calibrate(logits: Tensor, examples: Sequence[Example], teacher: Sequence[Attribute] = ()) -> Calibration:
    """A student withholds what its `teacher` does."""
    wanted, weights = (
        part[:, 0] for part in balanced(targets_of(examples, Priors(open_weight=OPEN_WEIGHT)), most_gain=4)
    )
    weights = weights * wanted.eq(wanted.round())  # a thing that may be there is neither a find nor an alarm
    # What matters of a class map is that it is no photograph, so to call it an index image is no alarm.
    renderings = list(RENDERINGS)
    weights[:, renderings] *= wanted[:, renderings] == wanted[:, renderings].amax(1, keepdim=True)
    margins = logits[:, 0] - math.log(SAYABLE / (1 - SAYABLE))
    shifts, attributes, checked = torch.zeros(logits.shape[1:]), [], {}
    for index, thing in enumerate(THINGS):
        is_known = weights[:, index] > 0
        margin, there, weight = (part[is_known, index] for part in (margins, wanted, weights))
        shift = _shift(margin, there, weight)
        is_said = margin + (shift or 0) > 0
        shifts[:2, index] = shift or 0
        found, false_alarms = (int((there[is_said] == value).sum()) for value in (1, 0))
        real, fails = int((there == 1).sum()), shift is None or (false_alarms > 0 and not found)
        # No real crop is labelled blank. Without that word, an empty chip would be given some kind of ground.
        fails &= thing.grammar != Grammar.BLANK
        # A student is checked on few crops, so its failure counts only if they show the thing.
        is_withheld = teacher[index].withheld or (fails and real > 0) if teacher else thing.withheld or fails
        attributes.append(replace(thing.attribute(), withheld=is_withheld))
        checked[thing.name] = {"examples": real, "found": found, "false_alarms": false_alarms}

    planner, named, evidence = Planner(attributes), [], []
    nowhere = -torch.ones(1, len(THINGS)).numpy()
    for verdicts, example in zip((logits + shifts).numpy(), examples, strict=True):
        (plan,), _ = planner.plan(verdicts, nowhere, example.resolution_m)
        named.append(frozenset(plan.things))
        evidence.append(signals(plan.truth, 0))
    is_true = torch.tensor(
        [example.label.agrees(things) for example, things in zip(examples, named, strict=True)]
    )
    is_open = torch.tensor([example.is_open for example in examples])
    confidence = logistic(torch.tensor(evidence), is_true.float(), torch.where(is_open, OPEN_WEIGHT, 1.0))
    pairs = list(zip(examples, named, strict=True))
    scores = {
        name: _scores([pair for pair in pairs if pair[0].is_open == wanted_open])
        for name, wanted_open in (("open", True), ("benchmarks", False))
    }
    return Calibration(shifts, tuple(attributes), confidence, {"validation": scores, "checked": checked})


def _shift(margins: Tensor, there: Tensor, weights: Tensor) -> float | None:
    """The least that gives the precision, and more finds than false alarms. None, if it takes every find."""
    for shift in SHIFTS:
        said = ((margins + shift) / BLUR).sigmoid() * weights
        found, false = (said * there).sum() + UNSEEN_FINDS, (said * (1 - there)).sum()
        finds, alarms = (part[margins + shift > 0].sum() for part in (there, 1 - there))
        if found / (found + false) >= PRECISION and (alarms < finds or alarms <= 1):
            return None if shift < -1 and not finds else float(shift)
    return None


def logistic(features: Tensor, wanted: Tensor, weights: Tensor) -> tuple[float, ...]:
    fitted = torch.zeros(features.shape[1], requires_grad=True)
    minimise(
        lambda: functional.binary_cross_entropy_with_logits(features @ fitted, wanted, weights), [fitted], 30
    )
    return tuple(round(value, 4) for value in fitted.tolist())


def _scores(pairs: Sequence[tuple[Example, frozenset[int]]]) -> dict[str, float]:
    labelled = [(example.label, things) for example, things in pairs if example.label.main]
    scores = {
        "true": fmean(label.agrees(things) for label, things in labelled),
        "invented": fmean(bool(things & label.absent) for label, things in labelled),
        "telling": fmean(
            label.agrees(things) and min(label.main) in LEXICON.with_parents(things)
            for label, things in labelled
        ),
        "coverage": sum(label.covered(things) for label, things in labelled)
        / sum(len(label.main) for label, _ in labelled),
    }
    return {"chips": len(labelled)} | {name: round(score, 3) for name, score in scores.items()}
