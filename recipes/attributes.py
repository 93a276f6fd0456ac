"""Fit the tagger. Each thing starts from its text embedding, and moves as far as its examples say."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recipes.examples import Example, View
from recipes.labels import LEXICON, THINGS
from rs_caption.models.backends import VERDICTS
from rs_caption.models.encoders.siglip2 import WIDTH, TextTower
from rs_caption.models.taxonomy import Grammar, Thing

FRAMES = "an aerial photo", "a satellite image", "drone view from above"
LEAST_PREVALENCE = 0.005
_BEND = 0.1
"""About the loss's curvature at an example of the rarer answer."""


@dataclass(frozen=True)
class Priors:
    """Each is the precision of a Gaussian."""

    weights: float = 300.0
    whitening: float = 0.4
    """The weights' precision grows as this power of an axis's variance: wide axes tell sensors apart."""
    bias: float = 0.5
    noise: float = 6.0
    """On how far one grey level of noise moves a log odds, for each example of the rarer answer."""
    open_weight: float = 1.5
    """An open chip counts this much more than one of RSICD or UCM, which are less like maps."""
    dimensions: int = 768
    steps: int = 40


class Targets(NamedTuple):
    """Each is (chips, verdicts, things)."""

    wanted: Tensor
    weights: Tensor


def prompt_embeddings(tower: TextTower) -> Tensor:
    """Less most of what all of them share, which says only that the picture is from above."""
    texts = torch.from_numpy(np.array([tower.encode(_texts(thing)).mean(0) for thing in THINGS]))
    texts = functional.normalize(texts, dim=1)
    return functional.normalize(texts - 0.9 * texts.mean(0), dim=1)


def _texts(thing: Thing) -> list[str]:
    if thing.grammar in (Grammar.RENDERING, Grammar.BLANK):
        return list(thing.prompts)
    subjects = *thing.prompts, thing.many or thing.one
    return [f"{frame} of {subject}." for subject in subjects for frame in FRAMES]


def targets_of(examples: Sequence[Example], priors: Priors) -> Targets:
    wanted, weights = (np.zeros((len(examples), VERDICTS, len(THINGS)), np.float32) for _ in range(2))
    for row, example in enumerate(examples):
        label = example.label
        certain, main = list(label.certain), list(LEXICON.with_parents(label.main))
        wanted[row, 0, certain], wanted[row, 1, main] = 1, 1
        weights[row, :2, list(label.absent)] = 1
        weights[row, 1, list(label.possible & label.checked)] = 1
        # A thing that was not looked for is known only where a sentence named it, so it counts for less.
        weights[row, :2, certain] = np.where([thing in label.checked for thing in certain], 1, 0.4)[:, None]
        if example.is_open:  # Left out, these would take the hardest negatives with them.
            doubted = list(label.unsure - label.certain)
            wanted[row, 0, doubted], weights[row, 0, doubted] = 0.5, 1
        for thing, is_one in _numbers(example.caption).items():
            wanted[row, 2, thing], weights[row, 2, thing] = is_one, 1
        weights[row] *= priors.open_weight if example.is_open else 1
    return Targets(torch.from_numpy(wanted), torch.from_numpy(weights))


_COUNTED = {
    index: (re.compile(rf"\b{thing.one.split()[-1]}\b"), re.compile(rf"\b{thing.many.split()[-1]}\b"))
    for index, thing in enumerate(THINGS)
    if thing.one and thing.many
}


def _numbers(caption: str) -> dict[int, bool]:
    """For the things that a sentence names, whether it is in the singular."""
    text = caption.lower()
    claims = LEXICON.with_parents(LEXICON.claims(re.sub(r"[,.]", "", text))) if text else set()
    found = {
        thing: [bool(form.search(text)) for form in _COUNTED[thing]] for thing in claims & _COUNTED.keys()
    }
    return {thing: one for thing, (one, many) in found.items() if one != many}


class Verdicts:
    """A logistic regression for each verdict on each thing, on the tagger's standardised features."""

    def __init__(
        self,
        features: Tensor,
        text_weights: Tensor,
        examples: Sequence[Example],
        targets: Targets,
        priors: Priors,
    ) -> None:
        """`text_weights` are (2, features, things): for the whole chip, and for its best regions."""
        self._priors, self._text_weights, self._targets = priors, text_weights, targets
        sample = features[::2]
        variances, axes = torch.linalg.eigh(sample.T @ sample / len(sample))
        self._variances, self._axes = variances[-priors.dimensions :], axes[:, -priors.dimensions :]
        self._reduced, self._by_text = features @ self._axes, features @ text_weights
        self._is_noisy = torch.tensor([example.view == View.NOISY for example in examples])

    def fit(self, is_used: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, as (features, verdicts, things), and the biases."""
        priors, rows = self._priors, (is_used & ~self._is_noisy).nonzero()[:, 0]
        (wanted, weights), reduced, by_text = (
            (part[rows] for part in self._targets),
            self._reduced[rows],
            self._by_text[:, rows],
        )
        noisy = (is_used & self._is_noisy).nonzero()[:, 0]
        shaken, text_shaken = (
            self._reduced[noisy] - self._reduced[noisy - 1],
            self._by_text[:, noisy] - self._by_text[:, noisy - 1],
        )
        precision = priors.weights * self._variances[:, None, None] ** priors.whitening
        rarer = torch.minimum((weights * wanted).sum(0), (weights * (1 - wanted)).sum(0)) + 10
        steadiness = priors.noise * rarer
        # Each parameter is scaled by about its curvature, as things range from five examples to thousands.
        curvature = precision + (shaken.square().mean(0)[:, None, None] * steadiness)
        curvature += self._variances[:, None, None] * _BEND * rarer
        scales = curvature.rsqrt(), (priors.bias + _BEND * rarer).rsqrt()
        own, bias = (torch.zeros_like(scale, requires_grad=True) for scale in scales)
        shared = torch.zeros(3, VERDICTS, 1, requires_grad=True)
        start = torch.tensor([[0.8, 0.8, 0], [0.8, 0.8, 0], [-7.0, -8, 0]])[..., None]

        def parameters() -> tuple[Tensor, Tensor, Tensor]:
            return (
                own * scales[0],
                bias * scales[1],
                start + shared * torch.tensor([0.002, 0.002, 0.01])[:, None, None],
            )

        def loss() -> Tensor:
            own, bias, shared = parameters()
            logits = (reduced @ own.flatten(1)).view_as(wanted) + bias + shared[2]
            logits = logits.addcmul(by_text[0, :, None], shared[0]).addcmul(by_text[1, :, None], shared[1])
            moved = (shaken @ own.flatten(1)).unflatten(1, own.shape[1:]) + (
                text_shaken[:, :, None] * shared[:2, None].detach()
            ).sum(0)
            value = functional.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")
            value += ((precision * own.square()).sum() + priors.bias * bias.square().sum()) / 2
            return value + (steadiness * moved.square().mean(0)).sum() / 2

        minimise(loss, [own, bias, shared], priors.steps)
        with torch.no_grad():
            own, bias, shared = parameters()
            by_text = (self._text_weights[:, :, None] * shared[:2, None]).sum(0)
            return (self._axes @ own.flatten(1)).unflatten(1, own.shape[1:]) + by_text, bias + shared[2]


def balanced(targets: Targets, most_gain: float = 10) -> Targets:
    """Rarity among the labels says little about users' maps, so rare things' examples count for more."""
    wanted, weights = targets
    least = LEAST_PREVALENCE * weights[:, 0].amax(1).sum()
    gains = (least / (wanted * weights)[:, 0].sum(0).clamp(min=1)).clamp(1, most_gain)
    return Targets(wanted, weights * (1 + (gains - 1) * (wanted[:, :1] == 1)))


def minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=steps, history_size=30, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(evaluate)


def text_weights_of(prompts: Tensor, features: Tensor, spread: Tensor) -> Tensor:
    """So that each gives a standard score."""
    weights = torch.zeros(2, features.shape[1], len(prompts))
    weights[0, :WIDTH], weights[1, -len(prompts) :] = (
        prompts.T * spread[:WIDTH, None],
        torch.eye(len(prompts)),
    )
    return weights / (features @ weights).std(1, keepdim=True)
