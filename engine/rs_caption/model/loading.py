"""Put a model on a device."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rs_caption.errors import ModelError, RsCaptionError
from rs_caption.model.backbone import Backbone
from rs_caption.model.captioner import Captioner
from rs_caption.model.card import Card, read_card
from rs_caption.model.devices import Gpu, find_gpus, require_gpu, usable_cores

log = logging.getLogger(__name__)

_MOST_THREADS = 32  # more would take a job past 1 GB, and queue for the GIL


def load_captioner(
    model: str | Path = "default", device: str = "auto", threads: int | None = None
) -> Captioner:
    """`device` is auto, cpu, cuda, cuda:N or mps. `threads` limits the cores that it uses."""
    card = read_card(model)
    if device == "auto":
        for gpu in find_gpus():
            if not gpu.problem:
                return _on_gpu(card, gpu, threads)
            log.warning("Not using the %s: %s", gpu.label, gpu.problem)
    elif device != "cpu":
        return _on_gpu(card, require_gpu(device), threads)
    return _on_cpu(card, threads or min(usable_cores(), _MOST_THREADS))


def _on_cpu(card: Card, threads: int) -> Captioner:
    from rs_caption.model.onnx_backend import OnnxBackend

    with _loading(card):
        precision = "int8" if isinstance(card.backbone, Backbone) else "float32"
        backend = OnnxBackend(card, threads)
        _ = backend.encoder  # so that a model that cannot run fails here
        return Captioner(card, backend, f"CPU (ONNX Runtime, {precision})")


def _on_gpu(card: Card, gpu: Gpu, threads: int | None) -> Captioner:
    import torch

    from rs_caption.model.torch_backend import TorchBackend

    if threads:  # workers that each take every core are slow to load
        torch.set_num_threads(threads)
    with _loading(card):
        return Captioner(card, TorchBackend(card, gpu.device), f"{gpu.label} ({gpu.device}, torch, float16)")


@contextmanager
def _loading(card: Card) -> Iterator[None]:
    try:
        yield
    except RsCaptionError:
        raise
    except Exception as error:  # ONNX Runtime's and safetensors' errors share no narrower base
        reason = str(error).partition("\n")[0]
        raise ModelError(f"Cannot load the model in {card.folder}: {reason}") from error
