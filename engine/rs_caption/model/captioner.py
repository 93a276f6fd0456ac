"""Chips in, captions out."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rs_caption.model.backend import Backend, Floats
from rs_caption.model.beam import Sentence
from rs_caption.model.caption import Caption
from rs_caption.model.card import Card
from rs_caption.model.chips import Chip, is_grey, prepared
from rs_caption.model.confidence import confidence
from rs_caption.model.narrator import Account, Narrator
from rs_caption.model.orientation import standard_pose
from rs_caption.model.relevance import quantise
from rs_caption.model.wording import written

Result = TypeVar("Result")


class Captioner:
    def __init__(self, card: Card, backend: Backend, device: str, threads: int) -> None:
        self.card = card
        self.device = device
        """In words, for the user."""
        self.batch_size = backend.chips_a_pass * threads
        """Give `caption` a multiple of this many chips, to keep the device busy."""
        self._backend = backend
        self._narrator = Narrator(card, backend)
        self._pool = ThreadPoolExecutor(threads, "captioner")

    def caption(
        self,
        chips: Sequence[Chip],
        resolutions_m: Sequence[float | None] | None = None,
        attention: bool = False,
        sentences: int = 3,
    ) -> list[Caption]:
        """A chip's caption depends on its pixels and its resolution, never on the other chips."""
        resolutions = [None] * len(chips) if resolutions_m is None else resolutions_m

        def caption_pass(places: list[int]) -> list[Caption]:
            own = [chips[place] for place in places]
            accounts = self._narrator.narrate(
                self._encode(own),
                [resolutions[place] for place in places],
                list(map(is_grey, own)),
                sentences,
            )
            return [self._caption(*pair, attention, sentences) for pair in zip(own, accounts, strict=True)]

        return [caption for done in self._in_passes(caption_pass, len(chips)) for caption in done][
            : len(chips)
        ]

    def encode(self, chips: Sequence[Chip]) -> None:
        """Run the bare encoder: the limit on a job's speed."""

        def encode_pass(places: list[int]) -> None:
            self._encode([chips[place] for place in places])[-1].sum().item()  # waits for a GPU

        self._in_passes(encode_pass, len(chips))

    def _in_passes(self, work: Callable[[list[int]], Result], count: int) -> list[Result]:
        size = self._backend.chips_a_pass
        padded = (
            [min(start + offset, count - 1) for offset in range(size)] for start in range(0, count, size)
        )
        return list(self._pool.map(work, padded))

    def _encode(self, chips: Sequence[Chip]) -> Sequence[Any]:
        card = self.card
        return self._backend.encode([prepared(chip, card.backbone.input_size, card.posed) for chip in chips])

    def _caption(self, chip: Chip, account: Account, attention: bool, sentences: int) -> Caption:
        best, *others = account.sentences[:sentences]
        return Caption(
            written(best.words),
            round(confidence(self.card.decoding.confidence, account.signals), 3),
            account.tags,
            tuple(written(other.words) for other in others),
            quantise(account.vector).tobytes(),
            self._attention(chip, best) if attention else None,
        )

    def _attention(self, chip: Chip, sentence: Sentence) -> Floats:
        side = self.card.backbone.regions_a_side
        maps = sentence.attention.copy()
        for _, places in self.card.lexicon.mentions(" ".join(sentence.words)):
            maps[places] = maps[places].mean(0)  # "parking lot" is one thing
        by_word = maps[[word != "," for word in sentence.words]]
        grid = by_word.T.reshape(side, side, -1)
        return (standard_pose(chip).undo(grid) if self.card.posed else grid).transpose(2, 0, 1)
