"""The end of a student's ONNX graph.

It mirrors `model.networks.translator`, and a test holds the two together.
"""

from rs_caption.model.backbone import Student
from rs_caption.training.graph_builder import GraphBuilder


def translated(graph: GraphBuilder, student: Student, regions: str, summary: str) -> tuple[str, str]:
    def standard(features: str, part: str) -> str:
        return graph.op("Div", graph.op("Sub", features, f"{part}.given.mean"), f"{part}.given.spread")

    def corrected(features: str, context: str, part: str) -> tuple[str, str]:
        own = graph.int8_linear(features, f"{part}.from_features")
        hidden = graph.gelu(graph.op("Add", own, graph.int8_linear(context, f"{part}.from_context")))
        kept = graph.op("Mul", features, f"{part}.kept")
        total = graph.op("Add", kept, graph.int8_linear(hidden, f"{part}.added"))
        return graph.op("Add", graph.op("Mul", total, f"{part}.wanted.spread"), f"{part}.wanted.mean"), hidden

    summary = standard(summary, "summary")
    _, last_tap = graph.split(summary, 1, [student.summary_size - 2 * student.width, 2 * student.width])
    regions, hidden = corrected(standard(regions, "regions"), last_tap, "regions")
    found = (graph.op(pooling, hidden, axes=[1], keepdims=0) for pooling in ("ReduceMean", "ReduceMax"))
    return regions, corrected(summary, graph.op("Concat", *found, axis=1), "summary")[0]
