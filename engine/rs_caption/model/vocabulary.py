"""The words that a decoder can say, and the attributes that they name."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.attributes import Lexicon
from rs_caption.model.wording import COLOURS, REPEATABLE

STOP = 0
"""The word before a sentence, and after it."""
PADDING = -1
"""Fills a batch's shorter sentences in training."""


class Vocabulary:
    def __init__(self, words: Sequence[str], trigrams: NDArray[np.uint16], lexicon: Lexicon) -> None:
        """A row of `trigrams` is a voice, and three words that one of its training sentences has in a row."""
        self.words, self.trigrams = words, trigrams
        self._spellings = np.array(words, object)
        self.index = {word: index for index, word in enumerate(words)}
        self.colours = np.array([word in COLOURS for word in words])
        self.once_only = np.array([word not in REPEATABLE for word in words])
        self.once_only[STOP] = False
        self._attributes = len(lexicon)
        self.claims = np.full((len(words), len(words)), len(lexicon), np.int16)
        """`claims[a, b]` is the attribute that word b names after word a; one past the last, if none."""
        self._is_phrase = np.zeros(self.claims.shape, bool)
        for phrase in sorted(lexicon.owners, key=lambda phrase: phrase.count(" ")):
            *first, last = phrase.split()
            if all(word in self.index for word in (*first, last)):
                before = self.index[first[0]] if first else slice(None)
                self.claims[before, self.index[last]] = lexicon.owners[phrase]
                if first:
                    self._is_phrase[before, self.index[last]] = True

    def __len__(self) -> int:
        return len(self.words)

    def spelt(self, numbers: NDArray[np.int64]) -> NDArray[np.object_]:
        return self._spellings[numbers]

    def mentions(self, sentences: NDArray[np.int64]) -> NDArray[np.int64]:
        """How often each row of word numbers names each attribute: `Lexicon.mentions`, for many at once."""
        firsts, seconds = sentences[:, :-1], sentences[:, 1:]
        paired = self._is_phrase[firsts, seconds]
        for place in range(1, paired.shape[1]):  # a word that ends one phrase cannot start another
            paired[:, place] &= ~paired[:, place - 1]
        named = self.claims[STOP, sentences]
        named[:, 1:][paired] = self.claims[firsts[paired], seconds[paired]]
        named[:, :-1][paired] = self._attributes
        columns = self._attributes + 1
        cells = named + columns * np.arange(len(named))[:, None]
        return np.bincount(cells.ravel(), minlength=columns * len(named)).reshape(-1, columns)[:, :-1]
