"""Teach an attribute head from what the captions mention."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from rs_caption.model.attributes import Lexicon
from rs_caption.model.networks.attribute_head import AttributeHead
from rs_caption.training.corpus import Corpus
from rs_caption.training.data.splits import TRAIN
from rs_caption.training.fit_attributes import attribute_loss
from rs_caption.training.loop import Schedule, fit
from rs_caption.training.nouns import words_of


def mentioned(captions: Sequence[str], lexicon: Lexicon) -> list[set[int]]:
    return [lexicon.with_parents(lexicon.claims(" ".join(words_of(caption)))) for caption in captions]


def mention_targets(corpus: Corpus, lexicon: Lexicon) -> Tensor:
    """A thing is present if any caption names it, and as main as the share that do."""
    shares = []
    for example in corpus.examples:
        shares.append(share := [0.0] * len(lexicon))
        for named in mentioned(example.captions, lexicon):
            for attribute in named:
                share[attribute] += 1 / len(example.captions)
    main = torch.tensor(shares).clamp(max=1)
    return torch.stack([(main > 0).float(), main], 1)


def fit_mentions(
    head: AttributeHead, corpus: Corpus, targets: Tensor, schedule: Schedule, checkpoint: Path
) -> None:
    def loss_of(rows: Tensor) -> Tensor:
        logits = head(corpus.regions(rows), corpus.summary(rows), corpus.coarse[rows])
        return attribute_loss(logits, targets[rows], torch.ones(len(rows), 1, 1))

    fit(head, loss_of, lambda: corpus.rows(TRAIN), schedule, checkpoint)
