from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from recipes.graphs import BUILDERS, FOLDER, are_same
from recipes.graphs.builder import FUSED, GraphBuilder
from rs_caption.models.config import built_in_names, read_config
from rs_caption.models.encoders import StoredEncoder, quantised_matrix
from rs_caption.models.encoders.dinov2 import Backbone, Distilled
from rs_caption.models.encoders.siglip2 import BLOCKS, TEXT_GRAPH, Siglip2, stored_tower
from rs_caption.models.preprocessing import prepared
from rs_caption.models.session import Graph

BRIGHTEST = np.iinfo(np.uint8).max


@pytest.mark.parametrize("encoder", [Siglip2(), Backbone(), Distilled(), "text tower"])
def test_no_pair_of_products_can_overflow_16_bits(encoder):
    """Without VNNI, the products of two neighbouring inputs and their weights are added with saturation."""
    is_text = encoder == "text tower"
    weights = stored_tower("text") if is_text else encoder.weights({})
    nodes = onnx.load_from_string(TEXT_GRAPH.read_bytes() if is_text else encoder.graph()).graph.node
    in_float = "FastGelu", "MultiHeadAttention"
    integer = [node for node in nodes if node.domain == FUSED and node.op_type not in in_float]
    assert len(integer) >= 4 * BLOCKS
    for node in integer:
        matrix = weights[node.input[1]]
        assert matrix.dtype == np.int8
        for of_one_sign in (matrix.clip(0), matrix.clip(max=0)):
            pairs = of_one_sign[::2].astype(int) + of_one_sign[1::2]
            assert BRIGHTEST * np.abs(pairs).max() <= np.iinfo(np.int16).max


@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("by_pairs", [False, True])
def test_this_cpu_multiplies_the_largest_activations_by_the_largest_weights_exactly(by_pairs, rows):
    """The columns have every pattern of four weights, so any other way to pair them would overflow."""
    patterns = np.array(list(product([-1, 0, 1], repeat=4)), np.float32)
    matrix, builder = np.tile(patterns.T, (16, 1)), GraphBuilder()
    weights = quantised_matrix("layer.weight", matrix, by_pairs=by_pairs)
    weights["layer.bias"] = np.zeros(len(patterns), np.float32)
    given = helper.make_tensor_value_info("ones", TensorProto.FLOAT, [rows, len(matrix)])
    graph = builder.finished(given, {"sums": builder.int8_linear("ones", "layer")}, weights)
    (sums,) = Graph(graph, weights)(np.ones((rows, len(matrix)), np.float32))
    np.testing.assert_allclose(sums[0], weights["layer.weight"].sum(0) * weights["layer.scale"], rtol=1e-5)


def test_rounding_by_pairs_at_least_halves_the_squared_error():
    matrix = np.random.default_rng(0).standard_t(5, (768, 256)).astype(np.float32)
    plain, by_pairs = (
        np.square(
            np.multiply(*quantised_matrix("layer.weight", matrix, by_pairs=way).values()) - matrix
        ).sum()
        for way in (False, True)
    )
    assert by_pairs < plain / 2


@pytest.mark.parametrize("name", [path.name for path in FOLDER.glob("*.onnx")])
def test_the_shipped_graphs_are_those_that_the_recipe_writes(name):
    built = BUILDERS[name]()
    assert [path.name for path in FOLDER.glob("*.onnx") if are_same(path.read_bytes(), built)] == [name]


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_model_has_its_encoder_s_graph(name):
    encoder = read_config(name).stored_encoder()
    assert are_same(encoder.graph, encoder.backbone.graph())


def test_the_first_release_s_graph_sees_the_same_features(drawn_chips):
    graphs = Path(__file__).with_name("encoder-0.1.0.onnx").read_bytes(), Backbone().graph()
    (old_regions, old_summary), (regions, summary) = (
        StoredEncoder(Backbone(), graph).in_onnx()(prepared(drawn_chips[1], 224)) for graph in graphs
    )
    for old, new in (old_regions[..., :-6], regions[..., :-6]), (old_summary, summary):
        assert np.corrcoef(old.ravel(), new.ravel())[0, 1] > 0.99
    np.testing.assert_allclose(regions[..., -6:], old_regions[..., -6:], atol=1e-3)
