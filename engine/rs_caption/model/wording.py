"""Facts about English words that both training and decoding need."""

import re
from collections.abc import Sequence
from itertools import pairwise

_COLOURS = """
beige black blue blue-green bluish brown brownish color colorful colors colour coloured colourful colours
cream-colored cyan emerald golden green greenish grey greyish khaki muddy olive orange pink pinkish purple
red reddish rusty silver silvery tan teal turquoise verdant white whitish yellow yellowish
"""
_REPEATABLE = ", a an and are area at by field green in is it many mobile of on parking some the to two with"

COLOURS = frozenset(_COLOURS.split())
REPEATABLE = frozenset(_REPEATABLE.split())
"""Any other word said twice is a stutter: "many buildings and many buildings"."""

_MODIFIER = r"(?:large|small|long|wide|narrow|tall|dense|dark|straight|round|curved|curving|winding|,) "
_SLIPS = re.compile(
    rf"\ban? (?:{_MODIFIER})*(?:buildings|houses|trees|rows|roads|streets|fields|plots|warehouses|cars)\b"
    r"|\bbetween an? (?!few\b)(?!.*\band\b)"
    r"|\bseparates? (?!.*\b(?:from|and)\b)"
    r"|\band (?:an? (?:\w+ of )?)?(?:\w+ )?\w+ and\b"
)


def has_slip(words: Sequence[str]) -> bool:
    """Slips that no three words in a row show: "a long, low buildings", "between a road", "x and y and z"."""
    return bool(_SLIPS.search(" ".join(words)))


def stutters(words: Sequence[str]) -> bool:
    content = [word for word in words if word not in REPEATABLE]
    return len(set(content)) < len(content) or any(a == b for a, b in pairwise(words))


def written(words: Sequence[str]) -> str:
    """The words as a sentence, with its capital and full stop."""
    text = " ".join(words).replace(" ,", ",")
    return f"{text[:1].upper()}{text[1:]}."
