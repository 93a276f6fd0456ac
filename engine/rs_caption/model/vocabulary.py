"""The words that a decoder can say, and which may follow which."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.attributes import Lexicon
from rs_caption.model.wording import COLOURS, REPEATABLE

STOP = 0
"""The word before a sentence, and after it."""


class Vocabulary:
    def __init__(self, words: Sequence[str], trigrams: NDArray[np.uint16], lexicon: Lexicon) -> None:
        """A row of `trigrams` is a voice, and three words that one of its training sentences has in a row."""
        self.words, self.trigrams = words, trigrams
        self.index = {word: index for index, word in enumerate(words)}
        self._followers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for *context, word in trigrams.tolist():
            self._followers[tuple(context)].append(word)
        self.colours = np.array([word in COLOURS for word in words])
        self.once_only = np.array([word not in REPEATABLE for word in words])
        self.once_only[STOP] = False
        self.claims = np.full((len(words), len(words)), len(lexicon), np.int16)
        """`claims[a, b]` is the attribute that word b names after word a; one past the last, if none."""
        for phrase in sorted(lexicon.owners, key=lambda phrase: phrase.count(" ")):
            *first, last = phrase.split()
            if all(word in self.index for word in (*first, last)):
                before = self.index[first[0]] if first else slice(None)
                self.claims[before, self.index[last]] = lexicon.owners[phrase]

    def __len__(self) -> int:
        return len(self.words)

    def followers(self, *contexts: NDArray[np.int64]) -> NDArray[np.bool_]:
        """What may come next, given voices and the last two words. It rules out "a large buildings"."""
        allowed = np.zeros((len(contexts[0]), len(self)), bool)
        for row, context in zip(allowed, np.stack(contexts, 1).tolist(), strict=True):
            row[self._followers.get(tuple(context), [])] = True
        return allowed
