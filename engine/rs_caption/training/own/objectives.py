"""What each kind of decoder is taught: the words of its captions, or which captions lie near."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rs_caption.model.card import Card
from rs_caption.model.networks.decoder import Decoder, Memory, Writer
from rs_caption.model.relevance import VECTOR_SIZE
from rs_caption.model.vocabulary import PADDING, STOP
from rs_caption.training.own.sight import Sight
from rs_caption.training.own.words import Language, Numbered
from rs_caption.training.sentence_vectors import sentence_vectors

SENTENCES_A_VIEW = 2
TEMPERATURE = 16


class Wording:
    """Negative log-likelihood, of two of an image's captions each time that it is shown."""

    def __init__(self, card: Card, decoder: Decoder, language: Language, sight: Sight) -> None:
        self._card, self._decoder, self._sentences, self._sight = card, decoder, language.sentences, sight
        self.learners: dict[str, nn.Module] = {}

    def loss(self, rows: Tensor) -> Tensor:
        chosen = {row: self._some_sentences(row) for row in rows.tolist()}
        order = sorted(chosen, key=lambda row: -max(map(len, chosen[row])))
        features, other_loss = self._sight(torch.tensor(order))
        targets = as_targets([chosen[row] for row in order]).to(features[0].device)
        no_plan = features[0].new_zeros(1).expand(*targets.shape, len(self._card.attributes))
        voices = torch.zeros_like(targets[:, 0, 0])
        return (
            wording_loss(self._decoder.writer, targets, voices, no_plan, self._decoder.reader(*features))
            + other_loss
        )

    def prepare(self) -> None:
        """Nothing follows from the weights."""

    def _some_sentences(self, row: int) -> list[Numbered]:
        own = self._sentences[row]
        return [
            own[place]
            for place in torch.randperm(len(own)).repeat(SENTENCES_A_VIEW).tolist()[:SENTENCES_A_VIEW]
        ]


class Nearness:
    """An image should lie nearer the mean of its own captions than of any other's, and the reverse."""

    def __init__(self, card: Card, decoder: Decoder, language: Language, sight: Sight) -> None:
        self._reader, self._sight = decoder.reader, sight
        self._map = nn.Linear(VECTOR_SIZE, self._reader.places.shape[1])
        self.learners: dict[str, nn.Module] = {"sentence_map": self._map}
        places = {sentence: place for place, sentence in enumerate(distinct_sentences(language))}
        texts = [" ".join(language.words[word] for word in sentence) for sentence in places]
        self._vectors = torch.from_numpy(sentence_vectors(texts)) * VECTOR_SIZE**0.5
        self._own = [[places[sentence] for sentence in own] for own in language.sentences]
        self._reader.sentences[:] = as_targets([list(places)])[0].clamp(min=STOP)

    def loss(self, rows: Tensor) -> Tensor:
        (_, summary, *_), other_loss = self._sight(rows)
        pooled = torch.stack([self._vectors[self._own[row]].mean(0) for row in rows.tolist()])
        closeness = self._reader.closeness(summary, self._map(pooled.to(summary.device))) / TEMPERATURE
        own = torch.arange(len(rows), device=summary.device)
        return (
            functional.cross_entropy(closeness, own) + functional.cross_entropy(closeness.T, own) + other_loss
        )

    @torch.no_grad()
    def prepare(self) -> None:
        """Place every training sentence under the metric as it stands."""
        self._reader.places[:] = self._map(self._vectors.to(self._reader.places.device))


def distinct_sentences(language: Language) -> list[Numbered]:
    return sorted({sentence for own in language.sentences for sentence in own})


def as_targets(sentences: Sequence[Sequence[Numbered]]) -> Tensor:
    """(chips, sentences, steps): each sentence's words, then STOP, then PADDING."""
    longest = max(len(sentence) for own in sentences for sentence in own)
    return torch.tensor([[[*s, STOP, *[PADDING] * (longest - len(s))] for s in own] for own in sentences])


def wording_loss(writer: Any, targets: Tensor, voices: Tensor, unsaid: Tensor, memory: Memory) -> Tensor:
    """The chips with the longest sentences should come first."""
    # Our writer runs whole rows at once, so the few long ones go apart, and the rest are not padded to them.
    longest = len(targets) // 4 if isinstance(writer, Writer) else 0
    blended, wanted = [], []
    for part in (slice(longest), slice(longest, None))[not longest :]:
        steps = int((targets[part] != PADDING).sum(2).max())
        own = targets[part, :, :steps]
        real = own != PADDING
        words = functional.pad(own[..., :-1], (1, 0), value=STOP).masked_fill(~real, PADDING)
        seen = Memory(*(array[part] for array in memory))
        blended.append(writer.follow(words, voices[part], unsaid[part, :, :steps], seen)[0][real])
        wanted.append(own[real])
    return functional.cross_entropy(writer.logits(torch.cat(blended)), torch.cat(wanted))
