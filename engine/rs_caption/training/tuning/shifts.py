"""Turn corrections into changes of belief: in the attributes that a model has, and in new ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rs_caption.model.attributes import Lexicon
from rs_caption.model.networks.attribute_head import AttributeLogits
from rs_caption.model.networks.lessons import DEAD_ZONE, UNHEARD_OF
from rs_caption.training.own.mentions import mentioned
from rs_caption.training.tuning.likeness import Likeness

# A corrected tile's log odds should be at least this for what it names, and at most this for what it drops.
NAMED, STRUCK_OUT = 1.5, -1.5
ALONGSIDE, DETAIL_MARGIN = 0.7, 0.05
OVERSHOOT = 1.4
"""A tile that only resembles the corrected ones gets a part of their change."""
THRESHOLDS = (0.25, 0.5)
"""Bounds on where a new thing counts as seen, on a scale from 0 (any tile) to 1 (a corrected one)."""


def fit_shift(
    likeness: Likeness, lexicon: Lexicon, captions: Sequence[Sequence[str]], before: AttributeLogits
) -> tuple[Tensor, dict[str, dict[str, float]]]:
    """The weights of a `Shift`, and the leave-one-out scores of each new thing."""
    named = torch.zeros(len(captions), len(lexicon), dtype=torch.bool)
    for row, own in enumerate(captions):
        named[row, list(set[int]().union(*mentioned(own, lexicon)))] = True
    new = named[:, before.present.shape[1] :]
    weights, scores = torch.zeros(2, len(lexicon), likeness.size), {}
    for attribute, name in enumerate(lexicon.names):
        if attribute >= before.present.shape[1]:
            weights[:, attribute], scores[name] = _new_thing(
                likeness, named[:, attribute], _is_detail(named[:, attribute], new)
            )
            continue
        odds = torch.stack([before.present[:, attribute], before.main[:, attribute]], 1)
        # A sentence leaves much out. Only what the model would have named counts as struck out.
        would_name = (odds > 0).all(1, keepdim=True)
        is_named = named[:, attribute, None]
        change = torch.where(is_named, (NAMED - odds).relu() * ~would_name, (STRUCK_OUT - odds) * would_name)
        if change.any():
            weights[:, attribute] = likeness.fit(OVERSHOOT * change + DEAD_ZONE * change.sign()).weights
    return weights.flatten(0, 1), scores


def _is_detail(is_named: Tensor, new: Tensor) -> bool:
    """Whether it is mostly named with a commoner new thing, as the track is in "paddies by a track"."""
    commoner = new[:, new.sum(0) > is_named.sum()]
    return bool((commoner[is_named].float().mean(0) >= ALONGSIDE).any())


def _new_thing(likeness: Likeness, is_named: Tensor, is_detail: bool) -> tuple[Tensor, dict[str, float]]:
    weights, held_out, counted = likeness.fit(is_named[:, None].float())
    own = held_out[: len(is_named), 0][is_named]
    counted[: len(is_named)] &= ~is_named
    others = held_out[counted, 0] if counted.any() else torch.zeros(1)
    threshold = float(((own.median() + others.quantile(0.99)) / 2).clamp(*THRESHOLDS))
    if is_detail:  # or it would be claimed wherever that thing is
        threshold = max(threshold, float(others.max()) + DETAIL_MARGIN)
    scores = {
        "tiles": len(own),
        "found": round(float((own > threshold).float().mean()), 3),
        "false_alarms": round(float((others > threshold).float().mean()), 4),
    }
    return weights * (DEAD_ZONE - UNHEARD_OF) / threshold, scores
