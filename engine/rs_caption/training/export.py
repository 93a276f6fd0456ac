"""Write trained heads as a model folder."""

import warnings
from io import BytesIO

import onnx
import safetensors.numpy
import torch
from torch import Tensor, nn

from rs_caption.model.backbone import Weights
from rs_caption.model.card import TRIGRAMS, WEIGHTS, Card
from rs_caption.model.encoders import ENCODER
from rs_caption.model.networks.heads import Heads
from rs_caption.model.onnx_backend import PERCEIVER, STEP_WEIGHTS, STEPPER
from rs_caption.model.vocabulary import Vocabulary
from rs_caption.training.encoder_graph import OPSET, encoder_graph, placeholders


def export(card: Card, heads: Heads, vocabulary: Vocabulary) -> None:
    card.folder.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.half().numpy() for name, tensor in heads.state_dict().items()}
    (card.folder / WEIGHTS).write_bytes(safetensors.numpy.save({**weights, TRIGRAMS: vocabulary.trigrams}))

    backbone, sentences = card.backbone, 2
    chip = {
        "regions": torch.zeros(1, backbone.regions_a_side**2, backbone.region_size),
        "summary": torch.zeros(1, backbone.summary_size),
        "coarse": torch.zeros(1),
    }
    so_far = {
        "words": torch.zeros(1, sentences, dtype=torch.int64),
        "voices": torch.zeros(1, sentences, dtype=torch.int64),
        "unsaid": torch.zeros(1, sentences, len(card.attributes)),
        "state": torch.zeros(1, sentences, 2 * card.sizes.decoder),
    }
    memory = dict(zip(("keys", "values", "scene"), heads.eval()(*chip.values())[4:], strict=True))
    any_number = {name: {1: "sentences"} for name in so_far}
    graphs = {
        ENCODER: encoder_graph(backbone),
        PERCEIVER: _weightless(heads, "", chip, {}),
        STEPPER: _weightless(heads.decoder.writer, STEP_WEIGHTS, so_far | memory, any_number),
    }
    for name, graph in graphs.items():
        (card.folder / name).write_bytes(graph)
    card.save()


def _weightless(
    network: nn.Module, prefix: str, inputs: dict[str, Tensor], axes: dict[str, dict[int, str]]
) -> bytes:
    """The network's graph, with its weights named as they are in the weights file."""
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but needs no extras
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            traced := BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            export_params=False,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    graph, state = model.graph, network.state_dict()
    used: Weights = {
        prefix + value.name: state[value.name].numpy() for value in graph.input if value.name in state
    }
    for node in graph.node:
        node.input[:] = [prefix + name if name in state else name for name in node.input]
    for value in [value for value in graph.input if value.name in state]:
        graph.input.remove(value)
    graph.initializer.extend(placeholders(used))
    return model.SerializeToString()
