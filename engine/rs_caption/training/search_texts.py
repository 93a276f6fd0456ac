"""The texts that the search head learns to answer, each with what a chip must show for it to be true."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.phrasings import PHRASES, TOPICS
from rs_caption.model.sentences import known_words
from rs_caption.query.parsing import parse
from rs_caption.training.cleaning import clean
from rs_caption.training.concepts import LEXICON
from rs_caption.training.labels import Label
from rs_caption.training.sentence_vectors import sentence_vectors

PAIRS, TAUGHT_A_STRANGER = 2500, 6
NARROWER_WEIGHT = 0.25
# A word this close to a phrasing may well mean the same, so it is not taught as absent.
STRANGER_COSINE = 0.5
_FRAMES = ("large {}", "small {}", "area of {}", "{} from above", "aerial view of {}", "{} and more {}")
_LINKS = ("near", "and", "with", "next to", "beside", "by the", "at the", "in the", "surrounded by")
_TOPIC_OF = {
    LEXICON.index[t.attributes[0]]: number for number, t in enumerate(TOPICS) if len(t.attributes) == 1
}


@dataclass(frozen=True)
class Question:
    text: str
    topics: tuple[int, ...]
    """The text is false of a chip that lacks one."""
    weight: float
    """1 where the topics also make the text true; less where it asks for more than they say."""


def as_searched(text: str) -> str:
    """What the sentence encoder is given when a user types this."""
    return next((reading.whole.text for reading in parse(text).readings), "")


def caption_question(caption: str) -> Question:
    claims = LEXICON.claims(clean(caption) or "")
    return Question(as_searched(caption), tuple(sorted(_TOPIC_OF[claim] for claim in claims)), 0)


def phrasings(labels: Sequence[Label], rng: Random) -> Iterator[Question]:
    """Every way to ask for one topic, and some to ask for two that the labels show together."""
    for number, topic in enumerate(TOPICS):
        for phrase in topic.same:
            framed = rng.choice(_FRAMES).format(phrase, rng.choice(topic.same))
            yield from (Question(as_searched(text), (number,), 1) for text in (phrase, framed))
        for phrase in topic.narrower:
            yield Question(as_searched(phrase), (number,), NARROWER_WEIGHT)
    pairs = sorted({(one, other) for label in labels for one in label.main for other in label.certain})
    for pair in rng.choices(pairs, k=min(PAIRS, len(labels))):
        numbers = [_TOPIC_OF[attribute] for attribute in pair]
        first, second = (rng.choice(TOPICS[number].same) for number in numbers)
        yield Question(as_searched(f"{first} {rng.choice(_LINKS)} {second}"), tuple({*numbers}), 1)


def strangers(taught: Sequence[str], rng: Random) -> NDArray[np.float32]:
    """The vectors of texts that no chip shows: words from the rest of life, pairs of them, and gibberish."""
    used, count = {word for text in taught for word in text.split()}, len(taught) // TAUGHT_A_STRANGER
    unused = [word for word in known_words() if len(word) > 3 and word not in used]
    words = rng.sample(unused, min(count, len(unused)))
    pairs = [" ".join(rng.sample(words, 2)) for _ in range(count // 8)]
    gibberish = ["".join(rng.choices(ascii_lowercase, k=rng.randint(3, 10))) for _ in range(count // 20)]
    vectors = sentence_vectors([*words, *pairs, *gibberish])
    return vectors[(vectors @ sentence_vectors(PHRASES).T).max(axis=1) < STRANGER_COSINE]
