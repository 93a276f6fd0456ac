"""The captioning benchmarks' scores, by pycocoevalcap's scorers."""

import logging
import re
import shutil
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from io import StringIO
from threading import RLock

from rs_caption.errors import MissingExtraError

try:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
except ModuleNotFoundError as error:
    raise MissingExtraError("Scoring captions", "evaluate") from error

log = logging.getLogger(__name__)

Tokenised = dict[int, list[str]]

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,]\d+)+|\w+(?:[-/.]\w+)*|[()%&]")
_BRACKETS = {"(": "-lrb-", ")": "-rrb-"}


def tokenise(sentence: str) -> str:
    """As pycocoevalcap's Penn Treebank tokeniser does, which needs Java."""
    return " ".join(_BRACKETS.get(token, token) for token in _TOKEN.findall(sentence.lower()))


def score(
    captions: Sequence[str], references: Sequence[Sequence[str]], *, meteor: bool = True
) -> dict[str, float]:
    wanted, said = _tokenised(captions, references)
    with redirect_stdout(StringIO()):  # the BLEU scorer prints its workings
        scores = {f"BLEU-{n}": value for n, value in enumerate(Bleu(4).compute_score(wanted, said)[0], 1)}
    if meteor:
        scores |= _meteor(wanted, said)
    scores["ROUGE-L"] = Rouge().compute_score(wanted, said)[0]
    scores["CIDEr"] = Cider().compute_score(wanted, said)[0]
    return {name: round(float(value), 4) for name, value in scores.items()}


def cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    return float(Cider().compute_score(*_tokenised(captions, references))[0])


def _tokenised(captions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[Tokenised, Tokenised]:
    wanted = {index: [tokenise(reference) for reference in own] for index, own in enumerate(references)}
    return wanted, {index: [tokenise(caption)] for index, caption in enumerate(captions)}


def _meteor(wanted: Tokenised, said: Tokenised) -> dict[str, float]:
    if not shutil.which("java"):
        log.warning("METEOR is left out: it needs Java. Install Java 8 or later, and put `java` on the PATH.")
        return {}
    scorer = _meteor_scorer()
    try:
        return {"METEOR": scorer.compute_score(wanted, said)[0]}
    except (OSError, ValueError):  # macOS has a `java` that only says to install Java
        _meteor_scorer.cache_clear()
        with suppress(OSError):
            scorer.meteor_p.stdin.close()
        log.warning("METEOR is left out: it needs Java, with 2 GB of memory, and `java` did not run it.")
        return {}


@cache
def _meteor_scorer() -> Meteor:
    """Kept until the program ends, as it takes many seconds to start."""
    scorer = Meteor()
    scorer.lock = RLock()  # an error or Ctrl-C leaves it held, and the scorer's __del__ takes it again
    return scorer
