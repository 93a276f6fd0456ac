"""Facts about English words that both training and decoding need."""

from collections.abc import Sequence

COLOURS = frozenset(
    "beige black blue blue-green brown brownish colorful coloured colourful cream-colored greyish colors colours cyan emerald golden green grey khaki muddy "
    "orange pink purple red reddish silver silvery turquoise verdant white yellow yellowish".split()
)
# Any other word said twice is a stutter: "many buildings and many buildings".
REPEATABLE = frozenset(
    ", a an and are area at by field green in is it many mobile of on parking some the to two with".split()
)


def stutters(words: Sequence[str]) -> bool:
    content = [word for word in words if word not in REPEATABLE]
    return len(set(content)) < len(content) or any(a == b for a, b in zip(words, words[1:], strict=False))


def written(words: Sequence[str]) -> str:
    """The words as a sentence, with its capital and full stop."""
    text = " ".join(words).replace(" ,", ",")
    return f"{text[:1].upper()}{text[1:]}."
