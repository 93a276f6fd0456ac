"""Train the search head to lie near the sentences that describe a chip."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.networks.search_head import SearchHead
from rs_caption.model.sentences import SentenceEncoder
from rs_caption.training.concepts import LEXICON
from rs_caption.training.corpus import Corpus
from rs_caption.training.examples import TRAIN
from rs_caption.training.loop import Schedule, fit

TEMPERATURE = 0.05


def fit_search(corpus: Corpus, attributes: Tensor, width: int, schedule: Schedule, checkpoint: Path) -> SearchHead:
    head = SearchHead(corpus.backbone, len(LEXICON), width)
    rows = corpus.rows(TRAIN, lambda example: example.captions)
    texts = sorted({caption for row in rows.tolist() for caption in corpus.examples[row].captions})
    vectors = dict(zip(texts, torch.from_numpy(SentenceEncoder().encode(texts)), strict=True))

    def loss_of(batch: Tensor) -> Tensor:
        captions = [corpus.examples[row].captions for row in batch.tolist()]
        said = torch.stack([vectors[own[int(torch.randint(len(own), ()))]] for own in captions])
        logits = said @ head(corpus.regions(batch), corpus.summary(batch), attributes[batch]).T / TEMPERATURE
        own = torch.arange(len(batch))
        return functional.cross_entropy(logits, own) + functional.cross_entropy(logits.T, own)

    fit(head, loss_of, lambda: rows, schedule, checkpoint)
    return head
