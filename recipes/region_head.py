"""Fit the tagger's second opinion, which reads each region beside the whole chip.

Alone it is about as good as the linear verdicts, and it errs elsewhere. So the tagger takes their mean.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from recipes.attributes import Targets
from recipes.examples import Example, View
from rs_caption.models.backends import VERDICTS
from rs_caption.models.encoders.siglip2 import Siglip2
from rs_caption.models.nn import Standardiser
from rs_caption.models.nn.tagger import RegionHead
from rs_caption.training.features import FeatureCache
from rs_caption.training.loop import Schedule, fit

SCHEDULE = Schedule(epochs=8, learning_rate=2e-3, batch_size=128, weight_decay=1.0)
TEXT_GAINS = torch.tensor([0.8, 0.8, 0])[:, None]
"""For each verdict, on a thing's text scores. The head learns only what those leave out."""
REGION_DROPOUT, CONTEXT_DROPOUT, POOLED_DROPOUT = 0.4, 0.5, 0.3
_CONTEXT_GAIN, _SPARSITY = 0.5, 1.0


class _Trainee(nn.Module):
    """A head with the dropout and the norms that only training needs."""

    def __init__(self, sample: Tensor, prevalence: Tensor) -> None:
        super().__init__()
        self.standard = Standardiser.of(sample)
        self.head = RegionHead(Siglip2(), prevalence.shape[1])
        self.norm = nn.BatchNorm1d(self.head.verdicts.in_features)
        self.head.verdicts.weight.data /= 10
        self.head.verdicts.bias.data = (prevalence.logit() - 2 * TEXT_GAINS).flatten()

    def forward(self, regions: Tensor, features: Tensor) -> Tensor:
        kept = functional.dropout(torch.ones_like(regions[:, :1]), REGION_DROPOUT)
        local = self.head.region(self.standard(regions).mul_(kept))
        context = self.head.context(functional.dropout(features[:, : Siglip2.summary_size], CONTEXT_DROPOUT))
        pooled = self.norm(self.head.pooled(local, _CONTEXT_GAIN * context - _SPARSITY))
        return self.head.verdicts(functional.dropout(pooled, POOLED_DROPOUT)).unflatten(1, (VERDICTS, -1))

    @torch.no_grad()
    def folded(self) -> RegionHead:
        """With all that is fixed after training moved into its three layers."""
        head, norm = deepcopy(self.head), self.norm.state_dict()
        self.standard.fold_into(head.region)
        head.region.bias.sub_(_SPARSITY)
        head.context.weight.mul_(_CONTEXT_GAIN)
        gains = norm["weight"] / (norm["running_var"] + self.norm.eps).sqrt()
        head.verdicts.bias.add_(head.verdicts.weight @ (norm["bias"] - gains * norm["running_mean"]))
        head.verdicts.weight.mul_(gains)
        return head


class RegionVerdicts:
    def __init__(
        self,
        cache: FeatureCache,
        features: Tensor,
        text_weights: Tensor,
        examples: Sequence[Example],
        targets: Targets,
    ) -> None:
        """`features` are the tagger's, standardised."""
        self._cache, self._features, self._targets = cache, features, targets
        self.text_weights = text_weights.sum(0)[:, None] * TEXT_GAINS
        self._by_text = torch.tensordot(features, self.text_weights, 1)
        self._is_noisy = torch.tensor([example.view == View.NOISY for example in examples])

    def fit(self, is_used: Tensor, checkpoint: Path) -> RegionHead:
        rows = (is_used & ~self._is_noisy).nonzero()[:, 0]
        wanted, weights = self._targets
        prevalence = ((wanted * weights)[rows].sum(0) + 1) / (weights[rows].sum(0) + 2)
        trainee = _Trainee(self._regions(rows[::20]), prevalence)

        def loss_of(batch: Tensor) -> Tensor:
            logits = self._logits(trainee, batch)
            return functional.binary_cross_entropy_with_logits(
                logits, wanted[batch], weights[batch], reduction="sum"
            ) / len(batch)

        def epoch_rows() -> Tensor:
            """Whole batches only, since the norm learns from each."""
            spare = len(rows) % min(len(rows), SCHEDULE.batch_size)
            return rows[torch.randperm(len(rows))[spare:]]

        fit(trainee, loss_of, epoch_rows, SCHEDULE, checkpoint)
        return trainee.folded()

    @torch.no_grad()
    def of(self, head: RegionHead) -> Tensor:
        """Every chip's verdicts."""
        return torch.cat([self._logits(head, rows) for rows in torch.arange(len(self._features)).split(128)])

    def _logits(self, head: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> Tensor:
        return head(self._regions(rows), self._features[rows]) + self._by_text[rows]

    def _regions(self, rows: Tensor) -> Tensor:
        return self._cache.tensors(rows.tolist())[0]
