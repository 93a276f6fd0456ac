"""The sentences that the decoder learns for each example, and the vocabulary that they make."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.vocabulary import STOP, Vocabulary
from rs_caption.model.voices import Voice
from rs_caption.model.wording import stutters
from rs_caption.training.cleaning import clean, without_colours
from rs_caption.training.composing import compose
from rs_caption.training.concepts import LEXICON, indices
from rs_caption.training.example import Example, Source
from rs_caption.training.labels import Label

MAX_WORDS = 20
# Typos are rare among different sentences, however often one sentence was pasted.
FEWEST_SENTENCES = 5
# A beam search prefers a template to any freer sentence, so only plans with fewer than this get one.
ENOUGH_FOR_A_PLAN = 3
COMPOSED_SHARE = 0.3
# Labelled sentences about these speak of details, such as surf or rocks, that drawn scenes lack.
ALWAYS_COMPOSED = indices("water", "cloud", "snow", "blank")

_COUNTING = re.compile(r"\btwo (?!(\w+ )?(roads|streets|highways)\b)")
_clean = cache(clean)


def teach(examples: Sequence[Example]) -> tuple[list[list[list[str]]], Vocabulary]:
    """For each example its sentences, as words; any with a rare word is left out."""
    written = [_written(example) for example in examples]
    composed = _composed(examples, written)
    counts = Counter(word for sentence in set().union(*written) for word in set(sentence.split()))
    known = {word for word, count in counts.items() if count >= FEWEST_SENTENCES}
    words = ["<stop>", *sorted(known.union(*map(str.split, composed.values())))]
    sayable = set(words)
    taught = [
        [
            sentence
            for sentence in map(str.split, [composed[row]] if row in composed else own)
            if len(sentence) <= MAX_WORDS and set(sentence) <= sayable and not stutters(sentence)
        ]
        for row, own in enumerate(written)
    ]
    spoken = (
        (example.voice, sentence) for example, own in zip(examples, taught, strict=True) for sentence in own
    )
    return taught, Vocabulary(words, trigram_table(words, spoken), LEXICON)


def trigram_table(words: Sequence[str], spoken: Iterable[tuple[int, Sequence[str]]]) -> NDArray[np.uint16]:
    """From pairs of a voice and a sentence, as `Vocabulary` takes it."""
    index, rows = {word: place for place, word in enumerate(words)}, set[tuple[int, ...]]()
    for voice, sentence in spoken:
        numbers = STOP, STOP, *(index[word] for word in sentence), STOP
        rows.update((voice, *three) for three in zip(numbers, numbers[1:], numbers[2:], strict=False))
    return np.array(sorted(rows), np.uint16).reshape(-1, 4)


def _written(example: Example) -> list[str]:
    cleaned = [sentence for caption in example.captions if (sentence := _clean(caption))]
    if not (label := example.label):
        return cleaned
    # On a map, colours and counts are the words most often false.
    plain = (sentence for sentence in map(without_colours, cleaned) if sentence)
    return [s for s in plain if not label.invented(LEXICON.claims(s)) and not _COUNTING.search(s)]


def _composed(examples: Sequence[Example], written: Sequence[list[str]]) -> dict[int, str]:
    """By row, for the examples that learn a composed sentence in place of their own."""
    rng, composed = Random(0), {}  # nosec B311
    plans = Counter(
        LEXICON.most_specific(LEXICON.claims(sentence))
        for example, own in zip(examples, written, strict=True)
        if example.source == Source.TILE
        for sentence in own
    )
    for row, example in enumerate(examples):
        drawn, coarse = example.source == Source.DRAWN, example.voice == Voice.LAND_COVER
        if example.label and (drawn or (example.source == Source.DEGRADED and rng.random() < COMPOSED_SHARE)):
            plan = _some_plan(example.label, rng)
            if (
                coarse
                or plans[frozenset(plan)] < ENOUGH_FOR_A_PLAN
                or (drawn and ALWAYS_COMPOSED.issuperset(plan))
            ):
                composed[row] = compose([LEXICON.names[a] for a in plan], rng.choice, coarse=coarse)
    return composed


def _some_plan(label: Label, rng: Random) -> list[int]:
    """The main things, at times with one more or one fewer, or under their family's name."""
    plan = [LEXICON.family(attribute) if rng.random() < 0.3 else attribute for attribute in label.main]
    if label.present and rng.random() < 0.5:
        plan.append(rng.choice(sorted(label.present)))
    if len(plan) > 1 and rng.random() < 0.3:
        plan.remove(rng.choice(plan))
    kept = LEXICON.most_specific(plan)
    return [attribute for attribute in dict.fromkeys(plan) if attribute in kept][:4]
