"""Learn where in a chip each thing lies. Only drawn scenes have labelled regions."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from recipes.attributes import Targets
from recipes.examples import SPREADING, Example, View
from recipes.labels import LEXICON
from rs_caption.datasets.splits import TRAIN
from rs_caption.models.nn import Standardiser
from rs_caption.training.features import FeatureCache
from rs_caption.training.loop import Schedule, fit

SCHEDULE = Schedule(epochs=3, learning_rate=2e-3, batch_size=64, weight_decay=0.1)
FILLED = 0.9
"""How much of a chip a thing is taken to cover, where it is the only thing there."""
EXTENT_WEIGHT, ELSEWHERE_WEIGHT = 4.0, 1.0


def train_evidence(
    prompts: Tensor, features: FeatureCache, examples: Sequence[Example], targets: Targets, checkpoint: Path
) -> nn.Linear:
    """It starts from the prompts, and works on standardised regions until it is done."""
    rows = torch.tensor([row for row, e in enumerate(examples) if e.split == TRAIN and e.view != View.NOISY])
    sample = features.tensors(rows[::40].tolist())[0].flatten(0, 1)
    standard, head = Standardiser.of(sample), nn.Linear(sample.shape[1], len(prompts))
    head.weight.data, head.bias.data = (
        1.2 * prompts * standard.spread / (sample @ prompts.T).std(0)[:, None],
        torch.full_like(head.bias, -5),
    )

    def loss_of(batch: Tensor) -> Tensor:
        evidence = head(standard(features.tensors(batch.tolist())[0]))
        wanted, weights = (part[batch, 0] for part in targets)
        peak = evidence.topk(3, 1).values.mean(1)
        loss = functional.binary_cross_entropy_with_logits(
            peak, wanted, weights * (1 + 2 * wanted), reduction="sum"
        )
        loss += ELSEWHERE_WEIGHT * (functional.softplus(evidence).mean(1) * weights * (1 - wanted)).sum()
        for own, row in zip(evidence, batch.tolist(), strict=True):
            for thing, shares in _extents(examples[row]).items():
                chances = own[:, thing].sigmoid()
                loss += EXTENT_WEIGHT * functional.binary_cross_entropy(
                    chances.mean(0, True) if len(shares) == 1 else chances, shares
                )
        return loss / len(batch)

    fit(head, loss_of, lambda: rows, SCHEDULE, checkpoint)
    standard.fold_into(head)
    return head


def _extents(example: Example) -> dict[int, Tensor]:
    """A share for each region, or one for the chip."""
    label = example.label
    if example.view == View.DRAWN:
        return {
            thing: torch.from_numpy(shares).flatten().float() for thing, shares in example.extents.items()
        }
    families = {LEXICON.family(thing) for thing in label.main | label.present}
    is_filled = len(families) == 1 and families <= {*map(LEXICON.family, SPREADING), LEXICON.index["water"]}
    return dict.fromkeys(LEXICON.with_parents(label.main), torch.tensor([FILLED])) if is_filled else {}
