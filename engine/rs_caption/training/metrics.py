"""The captioning benchmarks' scores, by pycocoevalcap's scorers."""

import logging
import re
import shutil
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO

from rs_caption.errors import MissingExtraError

try:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
except ModuleNotFoundError as error:
    raise MissingExtraError("Scoring captions", "evaluate") from error

log = logging.getLogger(__name__)

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,]\d+)+|\w+(?:[-/.]\w+)*|[()%&]")
_BRACKETS = {"(": "-lrb-", ")": "-rrb-"}


def tokenise(sentence: str) -> str:
    """As pycocoevalcap's Penn Treebank tokeniser does, which needs Java."""
    return " ".join(_BRACKETS.get(token, token) for token in _TOKEN.findall(sentence.lower()))


def score(
    captions: Sequence[str], references: Sequence[Sequence[str]], *, meteor: bool = True
) -> dict[str, float]:
    said = {index: [tokenise(caption)] for index, caption in enumerate(captions)}
    wanted = {index: [tokenise(reference) for reference in own] for index, own in enumerate(references)}
    with redirect_stdout(StringIO()):  # the BLEU scorer prints its workings
        scores = {f"BLEU-{n}": value for n, value in enumerate(Bleu(4).compute_score(wanted, said)[0], 1)}
    if meteor and shutil.which("java"):
        scores["METEOR"] = Meteor().compute_score(wanted, said)[0]
    elif meteor:
        log.warning("METEOR is left out: it needs Java.")
    scores["ROUGE-L"] = Rouge().compute_score(wanted, said)[0]
    scores["CIDEr"] = Cider().compute_score(wanted, said)[0]
    return {name: round(float(value), 4) for name, value in scores.items()}
