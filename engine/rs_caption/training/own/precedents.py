"""The training images and captions that a model keeps, to choose among its beams."""

from collections import Counter

import numpy as np
import torch

from rs_caption.model.backbone import Weights
from rs_caption.model.card import PRECEDENTS
from rs_caption.model.consensus import filled_up
from rs_caption.model.precedents import Precedents
from rs_caption.training.corpus import Corpus, evenly
from rs_caption.training.own.words import Language

MOST_IMAGES, DIMENSIONS = 20_000, 256


def precedent_tables(corpus: Corpus, language: Language) -> Weights:
    rows = evenly(language.taught, MOST_IMAGES)
    summary, scales = corpus.summary(rows), corpus.standard_summary
    torch.manual_seed(0)
    axes = torch.svd_lowrank(summary, min(DIMENSIONS, *summary.shape))[2]
    projection = (axes / scales.spread[:, None]).half()
    written = [
        (owner, sentence, count / len(own))
        for owner, own in enumerate(language.sentences[row] for row in rows.tolist())
        for sentence, count in Counter(own).items()
    ]
    owners, sentences, shares = zip(*written, strict=True)
    tables = (
        projection.numpy(),
        (scales.mean @ projection.float()).numpy(),
        torch.nn.functional.normalize(summary @ axes).half().numpy(),
        filled_up(sentences).astype(np.uint16),
        np.array(owners, np.int32),
        np.array(shares, np.float32),
    )
    named = zip(Precedents._fields, tables, strict=True)
    return {PRECEDENTS + name: np.ascontiguousarray(table) for name, table in named}
