"""The backbone as an ONNX graph, written node by node so that it uses ONNX Runtime's fused int8 operators.

It mirrors `model.networks.encoder`, and a test holds the two together.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rs_caption.model.backbone import NORM_EPSILON, Backbone, Weights
from rs_caption.model.onnx_encoder import int8_weights

OPSET, IR_VERSION = 17, 8
FUSED = "com.microsoft"


def encoder_graph(backbone: Backbone) -> bytes:
    weights = int8_weights(backbone)
    builder = _Builder(backbone)
    builder.encoder()
    size = backbone.input_size
    graph = helper.make_graph(
        builder.nodes,
        "encoder",
        [helper.make_tensor_value_info("chip", TensorProto.UINT8, [size, size, 3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("regions", "summary")],
        [*builder.constants, *placeholders(weights)],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def placeholders(weights: Weights) -> list[TensorProto]:
    """Initialisers without data, for `model.onnx_session.Graph` to fill."""
    return [
        TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
            external_data=[onnx.StringStringEntryProto(key="location", value="supplied-at-load")],
        )
        for name, array in weights.items()
    ]


class _Builder:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def encoder(self) -> None:
        backbone = self.backbone
        pixels = self.op("Cast", "chip", to=TensorProto.FLOAT)
        patches = self.cells(pixels, backbone.patches_a_side, backbone.patch_size, 3)
        flat = self.reshape(patches, 1, backbone.patches_a_side**2, -1)
        embedded = self.op("Add", self.op("MatMul", flat, "patch.weight"), "patch.bias")
        tokens = self.op("Concat", "class_token", embedded, axis=1)
        summary = []
        for index in range(backbone.blocks):
            tokens = self.block(tokens, f"blocks.{index}")
            if index + 1 in backbone.taps:
                normal = self.norm(tokens, self.constant(np.ones(backbone.width, np.float32)))
                class_token, patches = self.split(normal, 1, [1, backbone.patches_a_side**2])
                summary += [class_token, self.op("ReduceMean", patches, axes=[1])]
        self.op("Flatten", self.op("Concat", *summary, axis=2), output="summary")
        self.regions(patches, pixels)

    def block(self, tokens: str, name: str) -> str:
        def norm(value: str, layer: str) -> str:
            return self.norm(value, f"{name}.{layer}.weight", f"{name}.{layer}.bias")

        def linear(value: str, layer: str) -> str:
            weight, scale, bias = (f"{name}.{layer}.{part}" for part in ("weight", "scale", "bias"))
            return self.op("DynamicQuantizeMatMul", value, weight, scale, "", bias, domain=FUSED)

        parts = self.split(linear(norm(tokens, "norm1"), "attn.qkv"), 2, [self.backbone.width] * 3)
        attended = self.op("MultiHeadAttention", *parts, num_heads=self.backbone.heads, domain=FUSED)
        tokens = self.op("Add", tokens, linear(attended, "attn.proj"))
        hidden = self.op("Gelu", linear(norm(tokens, "norm2"), "mlp.fc1"), domain=FUSED)
        return self.op("Add", tokens, linear(hidden, "mlp.fc2"))

    def regions(self, patches: str, pixels: str) -> None:
        backbone, side = self.backbone, self.backbone.regions_a_side
        tokens = self.cells(patches, side, backbone.patches_a_side // side, backbone.width)
        colours = self.op(
            "Transpose", self.cells(pixels, side, backbone.input_size // side, 3), perm=[0, 1, 3, 2]
        )
        mean = self.op("ReduceMean", colours, axes=[3])
        spread = self.op("ReduceMean", self.op("Abs", self.op("Sub", colours, mean)), axes=[3], keepdims=0)
        one = self.constant(np.ones((), np.float32))
        parts = (
            self.op("ReduceMean", tokens, axes=[2], keepdims=0),
            self.reshape(mean, 1, side**2, 3),
            self.op("Log", self.op("Add", spread, one)),
        )
        self.op("Concat", *parts, axis=2, output="regions")

    def cells(self, image: str, count: int, size: int, channels: int) -> str:
        """A square image as (1, cells, places in a cell, channels)."""
        grid = self.reshape(image, count, size, count, size * channels)
        return self.reshape(self.op("Transpose", grid, perm=[0, 2, 1, 3]), 1, count**2, size**2, channels)

    def norm(self, value: str, *parameters: str) -> str:
        return self.op("LayerNormalization", value, *parameters, epsilon=NORM_EPSILON)

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.constant(np.array(shape, np.int64)))

    def split(self, value: str, axis: int, sizes: list[int]) -> list[str]:
        parts = [f"{value}.{index}" for index in range(len(sizes))]
        inputs = [value, self.constant(np.array(sizes, np.int64))]
        self.nodes.append(helper.make_node("Split", inputs, parts, axis=axis))
        return parts

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output
