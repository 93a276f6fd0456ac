"""Ridge regression from a chip's summary to the change that the user's corrections ask for."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

RIDGE = 0.15
FEWEST_TO_COMPARE = 3
NEIGHBOURS = 2
TYPICAL = 0.5
"""A tile is like the corrected ones if it is closer to them than this share of their own are."""
SUSPECT = 0.6
"""Or if the others predict this share of what they predict for a corrected one."""
ROUNDS = 3


class Fitted(NamedTuple):
    weights: Tensor
    """(columns of the targets, summary size)"""
    held_out: Tensor
    """What each row is given by a fit to all the other rows."""
    counted: Tensor
    """Which rows took part."""


class Likeness:
    """`own` starts with the corrected tiles. Its others, and `reference`, should stay as they are.

    But a user corrects only a few tiles of a kind, so the rest do not count where they are of that kind.
    """

    def __init__(self, own: Tensor, corrected: int, reference: Tensor) -> None:
        summaries = torch.cat([own, reference])
        self.is_own = torch.arange(len(summaries)) < len(own)
        self._summaries, self._corrected = summaries, corrected
        self.size = summaries.shape[1]
        gram = summaries @ summaries.T / self.size
        self._inverse = torch.linalg.inv(gram.double() + RIDGE * torch.eye(len(gram)))
        directions = functional.normalize(summaries, dim=1)
        self._cosines = (directions @ directions[:corrected].T).fill_diagonal_(-1)

    def fit(self, targets: Tensor) -> Fitted:
        """`targets` is (corrected tiles, columns), with zeros where nothing should change."""
        changed = targets.any(1).nonzero()[:, 0]
        targets = functional.pad(targets.double(), (0, 0, 0, len(self._summaries) - self._corrected))
        is_other = torch.arange(len(targets)) >= self._corrected
        suspects = torch.zeros_like(is_other)
        if len(changed) >= FEWEST_TO_COMPARE:
            closeness = self._cosines[:, changed].topk(NEIGHBOURS).values.mean(1)
            suspects = is_other & (closeness >= closeness[changed].quantile(TYPICAL))
            for _ in range(ROUNDS):
                held_out = self._without(suspects, targets).held_out
                strength, agrees = held_out.norm(dim=1), held_out @ targets.sum(0).float() > 0
                suspects |= is_other & agrees & (strength > SUSPECT * strength[changed].median())
        return self._without(suspects, targets)

    def _without(self, left_out: Tensor, targets: Tensor) -> Fitted:
        # A Schur complement gives the inverse for the other rows, without inverting again.
        across = self._inverse[:, left_out]
        update = torch.linalg.solve(across[left_out], across.T)
        duals = self._inverse @ targets - across @ (update @ targets)
        leverage = self._inverse.diagonal() - (across * update.T).sum(1)
        held_out = torch.where(left_out[:, None], 0, targets - duals / leverage[:, None])
        weights = duals.T.float() @ self._summaries / self.size
        return Fitted(weights, held_out.float(), ~left_out)
