"""The words that a decoder can say, and which may follow which."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.attributes import Lexicon
from rs_caption.model.wording import COLOURS, REPEATABLE

STOP = 0
"""The word before a sentence, and after it."""


class Vocabulary:
    def __init__(self, words: Sequence[str], follows: NDArray[np.bool_], lexicon: Lexicon) -> None:
        """`follows[a, b]` says that some training sentence has word b after word a."""
        self.words = words
        self.index = {word: index for index, word in enumerate(words)}
        self.follows = follows
        self.colours = np.array([word in COLOURS for word in words])
        self.once_only = np.array([word not in REPEATABLE for word in words])
        self.once_only[STOP] = False
        self.no_attribute = len(lexicon)
        self.claims = np.full(follows.shape, self.no_attribute, np.int16)
        """`claims[a, b]` is the attribute that word b names when it comes after word a."""
        for phrase in sorted(lexicon.owners, key=lambda phrase: phrase.count(" ")):
            *first, last = phrase.split()
            if all(word in self.index for word in (*first, last)):
                before = self.index[first[0]] if first else slice(None)
                self.claims[before, self.index[last]] = lexicon.owners[phrase]

    def __len__(self) -> int:
        return len(self.words)
