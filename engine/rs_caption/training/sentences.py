"""The sentences that the decoder learns for each example, and the vocabulary that they make."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

import numpy as np

from rs_caption.model.vocabulary import STOP, Vocabulary
from rs_caption.model.voices import Voice
from rs_caption.model.wording import stutters
from rs_caption.training.cleaning import clean, without_colours
from rs_caption.training.composing import compose
from rs_caption.training.concepts import LEXICON
from rs_caption.training.example import Example, Source
from rs_caption.training.labels import Label

MAX_WORDS = 20
# Typos are rare among different sentences, however often one sentence was pasted.
FEWEST_SENTENCES = 5
COMPOSED_SHARE = 0.25

_clean = cache(clean)


def teach(examples: Sequence[Example]) -> tuple[list[list[list[str]]], Vocabulary]:
    """For each example its sentences, as words; any with a rare word is left out."""
    random = Random(0)
    written = [_sentences(example, random) for example in examples]
    counts = Counter(
        word for sentence in {s for own in written for s in own} for word in set(sentence.split())
    )
    composed = {
        word
        for example, own in zip(examples, written, strict=True)
        if not example.captions
        for s in own
        for word in s.split()
    }
    words = [
        "<stop>",
        *sorted(composed | {word for word, count in counts.items() if count >= FEWEST_SENTENCES}),
    ]
    index = {word: place for place, word in enumerate(words)}
    taught = [
        [
            sentence
            for sentence in map(str.split, own)
            if len(sentence) <= MAX_WORDS and set(sentence) <= index.keys()
        ]
        for own in written
    ]
    trigrams = {
        (example.voice, *trigram)
        for example, own in zip(examples, taught, strict=True)
        for sentence in own
        for trigram in _trigrams([STOP, STOP, *(index[word] for word in sentence), STOP])
    }
    return taught, Vocabulary(words, np.array(sorted(trigrams), np.uint16), LEXICON)


def _trigrams(words: list[int]) -> Iterator[tuple[int, int, int]]:
    return zip(words, words[1:], words[2:], strict=False)


def _sentences(example: Example, random: Random) -> list[str]:
    cleaned = [sentence for caption in example.captions if (sentence := _clean(caption))]
    if not example.label:
        return cleaned
    if example.source == Source.DRAWN or (
        example.source == Source.DEGRADED and random.random() < COMPOSED_SHARE
    ):
        composed = compose(
            _some_plan(example.label, random), random, coarse=example.voice == Voice.LAND_COVER
        )
        return [] if stutters(composed.split()) else [composed]
    # Colours shift from sensor to sensor, so on a map they are the words most often false.
    plain = filter(None, map(without_colours, cleaned))
    return [sentence for sentence in plain if not example.label.invented(LEXICON.claims(sentence))]


def _some_plan(label: Label, random: Random) -> list[int]:
    """The main things, at times with one more or one fewer, or under their family's name."""
    plan = [LEXICON.family(attribute) if random.random() < 0.3 else attribute for attribute in label.main]
    if label.present and random.random() < 0.5:
        plan.append(random.choice(sorted(label.present)))
    if len(plan) > 1 and random.random() < 0.3:
        plan.remove(random.choice(plan))
    kept = LEXICON.most_specific(plan)
    return [attribute for attribute in dict.fromkeys(plan) if attribute in kept][:4]
