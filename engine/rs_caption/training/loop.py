"""The optimiser's loop: seeded, and able to go on after a kill."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int
    weight_decay: float


def fit(
    network: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    epoch_rows: Callable[[], Tensor],
    schedule: Schedule,
    checkpoint: Path,
) -> None:
    """Train on `epoch_rows()`, shuffled. The rate falls to zero, and the last weights are kept."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
    first = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        torch.set_rng_state(saved["random"])
        first = saved["epochs"]
    network.train()
    for epoch in tqdm(range(first, schedule.epochs), checkpoint.stem, schedule.epochs, initial=first):
        rows, total = epoch_rows(), 0.0
        batches = rows[torch.randperm(len(rows))].split(schedule.batch_size)
        for step, batch in enumerate(batches):
            progress = (epoch + (step + 1) / len(batches)) / schedule.epochs
            rate = min(progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate
            loss = loss_of(batch)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimiser.step()
            total += loss.item()
        log.info("%s: epoch %d, loss %.4f", checkpoint.stem, epoch + 1, total / len(batches))
        state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        partial = checkpoint.with_suffix(".partial")
        torch.save({**state, "random": torch.get_rng_state(), "epochs": epoch + 1}, partial)
        partial.replace(checkpoint)
    network.eval()


def sample(rows: Tensor, share: float) -> Tensor:
    return rows[torch.randperm(len(rows))[: round(share * len(rows))]]
