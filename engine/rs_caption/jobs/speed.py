"""How fast this machine captions, for estimates."""

import time
import timeit
from contextlib import suppress
from pathlib import Path

import numpy as np

from rs_caption.cache import cache_folder
from rs_caption.jobs.request import Request
from rs_caption.jobs.source import digest_of
from rs_caption.jobs.worker import ModelChoice
from rs_caption.model import load_captioner

_TILES_THAT_TELL = 64
_TRIAL_CHIPS, _TRIALS = 4, 5
# A figure from a busy moment must not outlast it by long. A trial is quick to repeat.
_JOB_TRUSTED_S, _TRIAL_TRUSTED_S = 7 * 24 * 3600, 600


def note_speed(request: Request, model: ModelChoice, tiles: int, seconds: float) -> None:
    if tiles >= _TILES_THAT_TELL:
        _store(request, model, seconds / tiles, _JOB_TRUSTED_S)


def seconds_a_tile(request: Request, model: ModelChoice) -> float:
    """From the last job like this one or, with no recent one, from a short trial of the model."""
    with suppress(OSError, ValueError):
        seconds, expiry = map(float, _note(request, model).read_text().split())
        if time.time() < expiry:
            return seconds
    captioner = load_captioner(model.name, model.device)
    count = max(_TRIAL_CHIPS, captioner.batch_size)
    chips = list(np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), np.uint8))
    # The quickest, since each thread's first call is slow, and other programs come and go.
    trials = timeit.repeat(lambda: captioner.caption(chips, [0.5] * count), number=1, repeat=_TRIALS)
    seconds = min(trials) / count
    _store(request, model, seconds, _TRIAL_TRUSTED_S)
    return seconds


def _store(request: Request, model: ModelChoice, seconds: float, trusted_s: float) -> None:
    with suppress(OSError):  # an estimate is not worth a failed job
        _note(request, model).write_text(f"{seconds} {time.time() + trusted_s}")


def _note(request: Request, model: ModelChoice) -> Path:
    return cache_folder("speed") / digest_of(model.digest, model.device, request.workers, request.scheduler)
