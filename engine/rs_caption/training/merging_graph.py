"""The part of an ONNX graph that merges alike tokens.

It mirrors `model.networks.merging`, and a test holds the two together.
"""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from rs_caption.model.backbone import Backbone
from rs_caption.training.graph_builder import GraphBuilder


class Merger:
    def __init__(self, graph: GraphBuilder, backbone: Backbone) -> None:
        self._graph, self._backbone, self._count = graph, backbone, backbone.patches_a_side**2
        self._owners = self._sizes = ""

    def merged(self, tokens: str, left: int, view: Callable[[str], str]) -> str:
        graph, op, width = self._graph, self._graph.op, self._backbone.width
        matrix = graph.reshape(tokens, -1, width)
        if not self._owners:
            self._owners = graph.constant(self._backbone.chequered)
            matrix, self._sizes = self.unmerged(matrix), graph.constant(np.ones((1 + self._count, 1), "f4"))
        unmerged = self.unmerged(matrix)
        self._owners, self._count = op("Gather", self._moves(view(matrix), left), self._owners), left
        is_member = op("Equal", graph.reshape(self._span(0, left + 1), -1, 1), self._owners)
        members = op("Cast", is_member, to=TensorProto.FLOAT)
        self._sizes = op("ReduceSum", members, self._one(1))
        lengths = op("Div", op("MatMul", members, self._lengths(unmerged)), self._sizes)
        sums = op("MatMul", members, unmerged)
        return graph.reshape(op("Mul", sums, op("Div", lengths, self._lengths(sums))), 1, -1, width)

    def unmerged(self, matrix: str) -> str:
        """The class token, and a row for each patch."""
        return self._graph.op("Gather", matrix, self._owners) if self._owners else matrix

    def _moves(self, matrix: str, left: int) -> str:
        graph, op, half = self._graph, self._graph.op, self._count // 2
        guests, hosts = self._guests_and_hosts(op("Div", matrix, self._lengths(matrix)), self._backbone.width)
        of_guests, of_hosts = self._guests_and_hosts(op("Reciprocal", self._sizes), 1)
        unlike = op("Sub", graph.constant(np.ones((), "f4")), op("Gemm", guests, hosts, transB=1))
        costs = op("Div", unlike, op("Add", of_guests, graph.reshape(of_hosts, 1, -1)))
        least = op("ReduceMin", costs, axes=[1], keepdims=0)
        _, alone = graph.op_with_outputs(2, "TopK", least, self._one(left - half))
        moved = op("ScatterElements", op("ArgMin", costs, axis=1, keepdims=0), alone, self._span(half, left))
        columns = (graph.reshape(places, -1, 1) for places in (moved, self._span(0, half)))
        of_patches = graph.reshape(op("Concat", *columns, axis=1), -1)
        return op("Concat", self._one(0), op("Add", of_patches, self._one(1)), axis=0)

    def _guests_and_hosts(self, matrix: str, width: int) -> list[str]:
        _, patches = self._graph.split(matrix, 0, [1, self._count])
        return self._graph.split(self._graph.reshape(patches, -1, 2 * width), 1, [width, width])

    def _lengths(self, matrix: str) -> str:
        """As a product, which the runtime does sooner than ReduceL2."""
        graph = self._graph
        ones = graph.constant(np.ones((self._backbone.width, 1), "f4"))
        return graph.op("Sqrt", graph.op("MatMul", graph.op("Mul", matrix, matrix), ones))

    def _span(self, start: int, end: int) -> str:
        return self._graph.constant(np.arange(start, end, dtype=np.int64))

    def _one(self, number: int) -> str:
        return self._span(number, number + 1)
