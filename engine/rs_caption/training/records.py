"""What a training run leaves in the model's folder for people to read."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rs_caption.training.loop import Epoch

LOSS_PLOT, SCORES = "loss.png", "scores.json"


def save_scores(folder: Path, scores: Mapping[str, object]) -> None:
    (folder / SCORES).write_text(json.dumps(scores, indent=2, ensure_ascii=False) + "\n", "utf-8")


def save_loss_plot(folder: Path, history: Sequence[Epoch], score_name: str = "") -> None:
    figure = Figure((6.4, 4), layout="constrained")
    losses = figure.subplots()
    losses.plot(range(1, len(history) + 1), [epoch.loss for epoch in history], ".-", color="C0")
    losses.set_xlabel("Epoch")
    losses.set_ylabel("Training loss", color="C0")
    losses.xaxis.set_major_locator(MaxNLocator(integer=True))
    if scored := [
        (epoch.score, number) for number, epoch in enumerate(history, 1) if epoch.score is not None
    ]:
        scores = losses.twinx()
        scores.plot([number for _, number in scored], [score for score, _ in scored], ".-", color="C1")
        scores.set_ylabel(score_name, color="C1")
        scores.axvline(max(scored)[1], color="grey", linestyle=":", label="The epoch that was kept")
        scores.legend(loc="center right")
    figure.savefig(folder / LOSS_PLOT)
