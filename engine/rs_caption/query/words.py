"""Text to stems, the same way for a layer and for a query."""

import re
import threading
import unicodedata
from functools import lru_cache

import snowballstemmer

Stems = tuple[str, ...]

# Chinese, Japanese and Thai put no spaces between words, so each letter counts as one.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
# Where the stemmer would join two things on a map, or keep one apart from its plural.
_OWN_STEMS = {
    "parking": "parking",
    "parked": "parking",
    "training": "training",
    "planning": "planning",
    "marina": "marina",
    "buses": "bus",
    "wharves": "wharf",
    "oases": "oasi",
}
_STEMMER, _STEMMER_LOCK = snowballstemmer.stemmer("english"), threading.Lock()


def fold(text: str) -> str:
    """Without case, accents, soft hyphens or possessives."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Mc", "Me", "Cf"))
    return _POSSESSIVE.sub("", text.casefold())


def words_of(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def stems_of(text: str) -> Stems:
    return tuple(map(_stem, words_of(text)))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    with _STEMMER_LOCK:
        return _OWN_STEMS.get(word) or _STEMMER.stemWord(word)
