"""The texts that the search head learns to answer, each with what a chip must show for it to be true.

A line of `phrasings.txt` is "attributes: phrases that mean any of them | phrases that mean something narrower".
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.sentences import SentenceEncoder, known_words
from rs_caption.query.parsing import parse
from rs_caption.training.cleaning import clean
from rs_caption.training.concepts import LEXICON, indices
from rs_caption.training.labels import Label

PAIRS, STRANGERS = 2500, 5000
NARROWER_WEIGHT = 0.25
# A word this close to a phrasing may well mean the same, so it is not taught as absent.
STRANGER_COSINE = 0.5
_FRAMES = ("large {}", "small {}", "area of {}", "{} from above", "aerial view of {}", "{} and more {}")
_LINKS = ("near", "and", "with", "next to", "beside", "by the", "at the", "in the", "surrounded by")


@dataclass(frozen=True)
class Topic:
    attributes: frozenset[int]
    """A chip shows the topic if it shows any of these."""
    same: tuple[str, ...]
    narrower: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    text: str
    topics: tuple[int, ...]
    """The text is false of a chip that lacks one."""
    weight: float
    """1 where the topics also make the text true; less where it asks for more than they say."""


def _topic(line: str) -> Topic:
    names, same, narrower = (tuple(part.strip().split(", ")) for part in re.split("[:|]", line))
    return Topic(indices(*names), same, narrower)


# The first topics are the attributes themselves, in their order.
TOPICS = list(map(_topic, files(__package__).joinpath("phrasings.txt").read_text("utf-8").splitlines()))


def as_searched(text: str) -> str:
    """What the sentence encoder is given when a user types this."""
    return next((reading.whole.text for reading in parse(text).readings), "")


def caption_question(caption: str) -> Question:
    return Question(as_searched(caption), tuple(sorted(LEXICON.claims(clean(caption) or ""))), 0)


def phrasings(labels: Sequence[Label], random: Random) -> Iterator[Question]:
    """Every way to ask for one topic, and some to ask for two that the labels show together."""
    for number, topic in enumerate(TOPICS):
        for phrase in topic.same:
            yield Question(as_searched(phrase), (number,), 1)
            yield Question(as_searched(random.choice(_FRAMES).format(phrase, random.choice(topic.same))), (number,), 1)
        for phrase in topic.narrower:
            yield Question(as_searched(phrase), (number,), NARROWER_WEIGHT)
    pairs = sorted({(one, other) for label in labels for one in label.main for other in label.certain})
    for pair in random.choices(pairs, k=PAIRS):
        first, second = (random.choice(TOPICS[attribute].same) for attribute in pair)
        yield Question(as_searched(f"{first} {random.choice(_LINKS)} {second}"), tuple({*pair}), 1)


def strangers(taught: Sequence[str], encoder: SentenceEncoder, random: Random) -> NDArray[np.float32]:
    """The vectors of texts that no chip shows: words from the rest of life, pairs of them, and gibberish."""
    used = {word for text in taught for word in text.split()}
    words = random.sample([word for word in known_words() if len(word) > 3 and word not in used], STRANGERS)
    pairs = [" ".join(random.sample(words, 2)) for _ in range(STRANGERS // 8)]
    gibberish = ["".join(random.choices(ascii_lowercase, k=random.randint(3, 10))) for _ in range(STRANGERS // 20)]
    vectors = encoder.encode([*words, *pairs, *gibberish])
    familiar = encoder.encode([phrase for topic in TOPICS for phrase in (*topic.same, *topic.narrower)])
    return vectors[(vectors @ familiar.T).max(axis=1) < STRANGER_COSINE]
