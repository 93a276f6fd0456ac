"""SigLIP2's two towers. The hub's 1.5 GB are converted once to a quarter of that, in int8."""

import mmap
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rs_caption.models.encoders import Encoder, quantised_matrix
from rs_caption.models.encoders.compression import Fitted, denoised, prune, smooth
from rs_caption.models.hub import Pretrained, damaged, fetch
from rs_caption.models.session import Graph, Weights

Floats = NDArray[np.float32]
Published = Callable[[str], Floats]

BLOCKS, WIDTH, HEADS, PATCH, SIDE, TEXT_TOKENS = 12, 768, 12, 16, 14, 64
MERGES = {6: (140, 98), 8: (100, 49)}
"""After these blocks alike tokens merge: how many of the 196 are left, and how many of those were hosts.

Only a host may host again. The others come in order of cost, which a grey level of noise would shuffle.
"""
TAPS = (6, 9)
"""The blocks whose mean token joins the global embedding, for texture."""
TEXT_GRAPH = Path(__file__).with_name("siglip2-text.onnx")
COMPRESSION = Path(__file__).with_name("siglip2-compression.safetensors")

_LAYERS = {"layer_norm1": "norm1", "self_attn.out_proj": "proj", "layer_norm2": "norm2"}
_LAYERS |= {"mlp.fc1": "fc1", "mlp.fc2": "fc2"}
_ROWS_AT_ONCE = 8000


def convert(source: Path, target: Path) -> None:
    with safetensors.safe_open(source, "np") as published:
        towers = {
            "image": image_tower(published.get_tensor, safetensors.numpy.load_file(COMPRESSION)),
            "text": text_tower(published.get_tensor),
        }
        table = published.get_slice("text_model.embeddings.token_embedding.weight")
        rows, scales = np.empty(table.get_shape(), np.int8), np.empty(table.get_shape()[0], np.float32)
        for part in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)):
            scales[part] = np.abs(table[part]).max(1) / 127
            rows[part] = np.round(table[part] / scales[part, None])
    arrays = {f"{tower}.{name}": array for tower, own in towers.items() for name, array in own.items()}
    checksums = {tower: _checksum(own) for tower, own in towers.items()}
    safetensors.numpy.save_file(arrays | {"tokens": rows, "token_scales": scales}, target, checksums)


_REPO = (
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",  # pragma: allowlist secret
)
TOWERS = Pretrained(
    *_REPO,
    "model.safetensors",
    "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",  # pragma: allowlist secret
    "siglip2-pruned.safetensors",
    convert,
)
TOKENIZER = Pretrained(
    *_REPO,
    "tokenizer.model",
    "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",  # pragma: allowlist secret
    "siglip2-tokenizer.model",
)


@dataclass(frozen=True)
class Siglip2(Encoder):
    """A region is 2 by 2 patches, passed alone through the pooling head, and so lies in the texts' space too.

    The global embedding is SigLIP2's own, then the mean of the last tokens, and of those at the `TAPS`.
    """

    precision = "int8"
    setting = _REPO[0]
    space = "siglip2"
    input_size = SIDE * PATCH
    regions_a_side = SIDE // 2
    region_size = WIDTH
    summary_size = WIDTH * (2 + len(TAPS))
    file = TOWERS

    def weights(self, own: Weights) -> Weights:
        return stored_tower("image")


class TextTower:
    """Several threads may use one at once."""

    def __init__(self) -> None:
        from sentencepiece import SentencePieceProcessor

        self._graph = Graph(TEXT_GRAPH.read_bytes(), stored_tower("text"), packed=False)
        # Second, so that it fills the gaps that loading the graph leaves in the heap.
        self._tokenizer = SentencePieceProcessor(model_proto=fetch(TOKENIZER).read_bytes())
        self._stored = safetensors.safe_open(TOWERS.path, "np")

    def encode(self, texts: Sequence[str]) -> Floats:
        """One unit vector a text. It reads the first 63 tokens, in lower case, as it was trained to."""
        rows, scales = map(self._stored.get_slice, ("tokens", "token_scales"))
        vectors = np.empty((len(texts), WIDTH), np.float32)
        for place, text in enumerate(texts):
            ids = self._tokenizer.encode(text.lower().encode(errors="replace").decode())[: TEXT_TOKENS - 1]
            ids += [self._tokenizer.eos_id(), *[self._tokenizer.pad_id()] * (TEXT_TOKENS - 1 - len(ids))]
            known = {number: rows[number : number + 1] * scales[number : number + 1] for number in set(ids)}
            vectors[place] = self._graph(np.stack([known[number] for number in ids], 1))[0][0]
        return vectors


def image_tower(published: Published, fitted: Fitted) -> Weights:
    """Matrices are (inputs, outputs). With nothing `fitted`, the tower is only rounded."""

    def get(name: str) -> Floats:
        return published(f"vision_model.{name}")

    query, key, value = np.split(get("head.attention.in_proj_weight"), 3)
    query_bias, _, value_bias = np.split(get("head.attention.in_proj_bias"), 3)  # a softmax cancels the key's
    patch = get("embeddings.patch_embedding.weight").transpose(2, 3, 1, 0).reshape(-1, WIDTH)
    weights: Weights = {
        "patch.weight": denoised(patch, fitted["patch.gains"]) if fitted else patch,
        "positions": get("embeddings.position_embedding.weight") + get("embeddings.patch_embedding.bias"),
        **_blocks(get, fitted),
        **_layer(get, "post_layernorm", "norm"),
        "pool.probe": get("head.probe")[0],
        "pool.query.weight": query.T,
        "pool.query.bias": query_bias,
        "pool.keys": key.reshape(HEADS, -1, WIDTH),
        "pool.value.weight": value.T,
        "pool.value.bias": value_bias,
        **_layer(get, "head.attention.out_proj", "pool.proj"),
        **_layer(get, "head.layernorm", "pool.norm"),
        **_int8(_layer(get, "head.mlp.fc1", "pool.fc1") | _layer(get, "head.mlp.fc2", "pool.fc2")),
    }
    return {name: np.ascontiguousarray(array) for name, array in weights.items()}


def text_tower(published: Published) -> Weights:
    def get(name: str) -> Floats:
        return published(f"text_model.{name}")

    ends = _layer(get, "final_layer_norm", "norm") | _layer(get, "head", "head")
    return {"positions": get("embeddings.position_embedding.weight"), **_blocks(get, {}), **ends}


def _blocks(get: Published, fitted: Fitted) -> Weights:
    weights: Weights = {}
    for index in range(BLOCKS):
        theirs, ours = f"encoder.layers.{index}.", f"blocks.{index}."
        parts = [_layer(get, f"{theirs}self_attn.{part}_proj", "qkv") for part in "qkv"]
        block = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
        for their_layer, layer in _LAYERS.items():
            block |= _layer(get, theirs + their_layer, layer)
        if own := {name.removeprefix(ours): fitted[name] for name in fitted if name.startswith(ours)}:
            prune(block, own)
            smooth(block, own)
        weights |= _int8({ours + name: array for name, array in block.items()})
    return weights


def _layer(get: Published, theirs: str, ours: str) -> dict[str, Floats]:
    return {f"{ours}.{part}": get(f"{theirs}.{part}").T.copy() for part in ("weight", "bias")}


def _int8(weights: Mapping[str, Floats]) -> Weights:
    rounded: Weights = {}
    for name, array in weights.items():
        rounded |= quantised_matrix(name, array, by_pairs=True) if array.ndim == 2 else {name: array}
    return rounded


def stored_tower(tower: Literal["image", "text"]) -> Weights:
    try:
        with safetensors.safe_open(fetch(TOWERS), "np") as stored:
            names = [name for name in stored.keys() if name.startswith(f"{tower}.")]  # noqa: SIM118
            weights = {name.partition(".")[2]: _off_heap(stored.get_tensor(name)) for name in names}
            if _checksum(weights) == (stored.metadata() or {}).get(tower):
                return weights
    except safetensors.SafetensorError:
        pass
    raise damaged(TOWERS)


def _off_heap(array: NDArray[np.generic]) -> NDArray[np.generic]:
    """A graph copies its weights. The heap would keep the room of the originals; a mapping gives it back."""
    copy = np.frombuffer(mmap.mmap(-1, array.nbytes), array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _checksum(weights: Weights) -> str:
    return str([zlib.crc32(weights[name].data) for name in sorted(weights)])
