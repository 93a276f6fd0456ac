"""Write the results between the marks in the manual's page."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from papers import new_words, published
from papers.runs import LONG_RUN, METHODS, OFFICIAL, RANDOM, SEEDS, UCM, WITH_ATTRIBUTES, Run, read_result

METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
# Student's t at 95% for two samples of three.
NOISE = 2.776

Rows = Iterator[Sequence[object]]


def rewrite(page: Path, work: Path) -> None:
    tables = {"results": _results, "sizes": _sizes, "seeds": _seeds, "new words": _new_words, "time": _time}
    text = page.read_text("utf-8")
    for name, rows in tables.items():
        text = re.sub(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", _markdown(rows(work)), text, count=1)
    page.write_text(text, "utf-8")


def _results(work: Path) -> Rows:
    yield "Data", "Method", *METRICS, "CIDEr, plain"
    parts: Sequence[tuple[str, str, Mapping[str, Sequence[float]]]] = (
        (UCM, "UCM", published.UCM),
        (RANDOM, "RSICD, random", published.RSICD),
        (OFFICIAL, "RSICD, official", {}),
    )
    for benchmark, title, theirs in parts:
        for run in [*(Run(benchmark, method) for method in METHODS), *[LONG_RUN] * (benchmark == RANDOM)]:
            ours, method = read_result(work, run.name), run.method
            papers = dict(zip(published.METRICS, theirs.get(method, ()), strict=False))
            cells = (_beside(ours[metric], papers.get(metric)) for metric in METRICS)
            yield (
                title * (method == METHODS[0]),
                f"`{method}`{', longer' * run.long}",
                *cells,
                f"{ours['plain']:.3f}",
            )
    for method, scores in published.SYDNEY.items():
        papers = dict(zip(published.METRICS, scores, strict=True))
        cells = (f"({papers[metric]:.3f})" if metric in papers else "" for metric in METRICS)
        yield "Sydney: not run" * (method == METHODS[0]), f"`{method}`", *cells, ""
    yield "MS-COCO: not run", "`inception-gru`", *[""] * (len(METRICS) + 1)


def _sizes(work: Path) -> Rows:
    yield "Plain CIDEr on RSICD, random", "256 attributes", "512 attributes"
    for method in WITH_ATTRIBUTES:
        small, large = (read_result(work, Run(RANDOM, method, halved=h).name)["plain"] for h in (True, False))
        theirs = published.RSICD_CIDER_WITH_256[method], published.RSICD[method][-1]
        yield f"`{method}`", _beside(small, theirs[0]), _beside(large, theirs[1])


def _seeds(work: Path) -> Rows:
    yield "Plain CIDEr on UCM", *(f"Seed {seed}" for seed in SEEDS), "Mean ± SD", "Gain over `attention`"
    scores = {
        method: [read_result(work, Run(UCM, method, seed).name)["plain"] for seed in SEEDS]
        for method in ("attention", *WITH_ATTRIBUTES)
    }
    for method, own in scores.items():
        gain = fmean(own) - fmean(scores["attention"])
        error = ((stdev(own) ** 2 + stdev(scores["attention"]) ** 2) / len(SEEDS)) ** 0.5
        verdict = f"{gain:+.3f}, {'beyond' if abs(gain) > NOISE * error else 'within'} the noise"
        spread = f"{fmean(own):.3f} ± {stdev(own):.3f}"
        yield f"`{method}`", *(f"{s:.3f}" for s in own), spread, verdict * (method != "attention")


def _new_words(work: Path) -> Rows:
    yield "New word", "Its test images with it", "Other test images with it", "Their CIDEr before", "After"
    for trial in new_words.TRIALS:
        result = read_result(work, trial.name)
        counts = "{named} of {tested}".format_map(result), "{misnamed} of {others}".format_map(result)
        change = result["after"] / result["before"] - 1
        yield trial.word, *counts, f"{result['before']:.3f}", f"{result['after']:.3f} ({change:+.1%})"


def _time(work: Path) -> Rows:
    result = read_result(work, new_words.TIMING)
    yield "Whole command", "Seconds"
    yield f"Fine-tuning on {new_words.TAUGHT} images, with nothing cached", f"{result['tuning']:.0f}"
    yield f"Captioning {result['tiles']:,} tiles with the `default` model", f"{result['captioning']:.0f}"


def _beside(ours: float, theirs: float | None) -> str:
    return f"{ours:.3f}" + (f" ({theirs:.3f})" if theirs else "")


def _markdown(rows: Iterable[Sequence[object]]) -> str:
    head, *body = rows
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (head, *body)]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])
