"""Train a method's decoder, and keep the epoch whose validation captions score best."""

from pathlib import Path

import torch
from torch import Tensor, nn

from rs_caption.model.card import Card
from rs_caption.model.networks.decoder import Decoder
from rs_caption.model.vocabulary import STOP
from rs_caption.training import metrics
from rs_caption.training.corpus import Corpus, evenly
from rs_caption.training.data.splits import VALIDATION
from rs_caption.training.loop import Epoch, Schedule, fit
from rs_caption.training.own.objectives import Nearness, Wording
from rs_caption.training.own.sight import Sight
from rs_caption.training.own.words import Language

MOST_VALIDATED = 500


def fit_decoder(
    card: Card,
    decoder: Decoder,
    corpus: Corpus,
    language: Language,
    sight: Sight,
    device: torch.device,
    schedule: Schedule,
    checkpoint: Path,
) -> list[Epoch]:
    """The training images come first in `corpus`, in the order of `language.sentences`."""
    objective = (Nearness if card.method == "csmlf" else Wording)(card, decoder, language, sight)
    network = nn.ModuleDict({"decoder": decoder, **objective.learners, **sight.learners}).to(device)
    held_out = evenly(corpus.rows(VALIDATION), MOST_VALIDATED)
    references = [corpus.examples[row].captions for row in held_out.tolist()]

    def validate() -> float:
        objective.prepare()
        batches = held_out.split(schedule.batch_size if sight.learners else 128)
        said = [text for rows in batches for text in _likeliest_words(card, decoder, sight(rows).features)]
        return metrics.cider(said, references)

    history = fit(network, objective.loss, lambda: language.taught, schedule, checkpoint, validate)
    network.cpu()
    return history


def _likeliest_words(card: Card, decoder: Decoder, features: tuple[Tensor, ...]) -> list[str]:
    """Greedy, which ranks epochs as a beam search does at a fraction of the cost."""
    memory, count, like = decoder.reader(*features), len(features[0]), features[0]
    words = voices = like.new_full((count, 1), STOP, dtype=torch.int64)
    unsaid, state = (
        like.new_zeros(count, 1, size) for size in (len(card.attributes), 2 * card.sizes.decoder)
    )
    said: list[Tensor] = []
    ended = torch.zeros_like(words, dtype=torch.bool)
    while len(said) < card.decoding.max_words and not ended.all():
        gains, _, state = decoder.writer(words, voices, unsaid, state, *memory)
        said.append(words := gains.argmax(2).masked_fill(ended, STOP))
        ended = words == STOP
    return [" ".join(card.words[word] for word in row if word != STOP) for row in torch.cat(said, 1).tolist()]
