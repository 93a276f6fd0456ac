"""The backbone in int8, on the CPU."""

from uuid import uuid4

import safetensors.numpy

from rs_caption.cache import cache_folder
from rs_caption.model.backbone import Backbone, Weights, adapt, quantise
from rs_caption.model.digest import digest
from rs_caption.model.hub import backbone_file, fetch
from rs_caption.model.onnx_session import Graph


def int8_encoder(backbone: Backbone, graph: bytes, own_weights: Weights | None = None) -> Graph:
    """Takes one prepared chip, and gives its regions and its summary, each as a batch of one."""
    return Graph(graph, _cached_weights(backbone, graph) | (own_weights or {}))


def int8_weights(backbone: Backbone) -> Weights:
    return quantise(adapt(backbone, safetensors.numpy.load_file(fetch(backbone_file(backbone.repo)))))


def _cached_weights(backbone: Backbone, graph: bytes) -> Weights:
    path = cache_folder("encoders") / f"{digest(repr(backbone).encode(), graph)}.safetensors"
    try:
        return safetensors.numpy.load_file(path)
    except (FileNotFoundError, safetensors.SafetensorError):
        weights = int8_weights(backbone)
        partial = path.with_suffix(f".{uuid4().hex}")  # several workers may be here at once
        safetensors.numpy.save_file(weights, partial)
        try:
            partial.replace(path)
        except PermissionError:  # on Windows, another worker's copy is there and open
            partial.unlink()
        return weights
