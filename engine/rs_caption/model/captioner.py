"""Chips in, captions out."""

from collections.abc import Sequence

import numpy as np

from rs_caption.model.backend import Backend, Floats
from rs_caption.model.beam import Sentence
from rs_caption.model.caption import Caption
from rs_caption.model.card import Card
from rs_caption.model.chips import Chip, is_grey
from rs_caption.model.confidence import confidence
from rs_caption.model.narrator import Narrator
from rs_caption.model.orientation import standard_pose
from rs_caption.model.relevance import quantise
from rs_caption.model.wording import written


class Captioner:
    """Several threads may use one at once."""

    def __init__(self, card: Card, backend: Backend, device: str) -> None:
        self.card = card
        self.device = device
        """In words, for the user."""
        self.batch_size = backend.batch_size
        """Give `caption` a multiple of this many chips, to keep the device busy."""
        self._backend = backend
        self._narrator = Narrator(card, backend)

    def caption(
        self,
        chips: Sequence[Chip],
        resolutions_m: Sequence[float | None] | None = None,
        attention: bool = False,
        sentences: int = 3,
    ) -> list[Caption]:
        """A chip's caption depends on its pixels and its resolution, never on the other chips."""
        resolutions = [None] * len(chips) if resolutions_m is None else resolutions_m
        return self._backend.in_passes(
            lambda part: self._caption(chips[part], resolutions[part], attention, sentences), len(chips)
        )

    def encode(self, chips: Sequence[Chip]) -> None:
        """Run the bare encoder: the limit on a job's speed."""
        # Reading a value waits for a GPU.
        self._backend.in_passes(lambda part: [self._backend.encode(chips[part])[-1].sum().item()], len(chips))

    def _caption(
        self, chips: Sequence[Chip], resolutions_m: Sequence[float | None], attention: bool, sentences: int
    ) -> list[Caption]:
        features, grey = self._backend.encode(chips), list(map(is_grey, chips))
        accounts = self._narrator.narrate(features, resolutions_m, grey, sentences, attention)
        vectors = quantise(np.array([account.vector for account in accounts]))
        return [
            Caption(
                written(account.sentences[0].words),
                round(confidence(self.card.decoding.confidence, account.signals), 3),
                account.tags,
                tuple(written(other.words) for other in account.sentences[1:sentences]),
                vector.tobytes(),
                self._attention(chip, account.sentences[0]),
            )
            for chip, account, vector in zip(chips, accounts, vectors, strict=True)
        ]

    def _attention(self, chip: Chip, sentence: Sentence) -> Floats | None:
        if sentence.attention is None:
            return None
        side = self.card.backbone.regions_a_side
        maps = sentence.attention.copy()
        for _, places in self.card.lexicon.mentions(" ".join(sentence.words)):
            maps[places] = maps[places].mean(0)  # "parking lot" is one thing
        by_word = maps[[word != "," for word in sentence.words]]
        grid = by_word.T.reshape(side, side, -1)
        return (standard_pose(chip).undo(grid) if self.card.posed else grid).transpose(2, 0, 1)
