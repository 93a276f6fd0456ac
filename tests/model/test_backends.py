import numpy as np
import pytest
import torch

from rs_caption.model import Captioner
from rs_caption.model.chips import prepared
from rs_caption.model.networks.heads import Heads
from rs_caption.model.onnx_backend import OnnxBackend
from rs_caption.model.torch_backend import TorchBackend


def cosine(a, b):
    a, b = (np.asarray(array, np.float64).ravel() for array in (a, b))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("half", [False, True])
def test_the_two_encoders_agree(captioner, drawn_chips, half):
    chips = [prepared(drawn_chips[1], 224)]
    regions, summary = OnnxBackend(captioner.card).encode(chips)
    torch_regions, torch_summary = TorchBackend(captioner.card, "cpu", half=half).encode(chips)
    assert cosine(summary, torch_summary) > 0.98
    assert cosine(regions[..., :-6], torch_regions[..., :-6]) > 0.98
    np.testing.assert_allclose(regions[..., -6:], torch_regions[..., -6:], atol=0.01)


def test_given_the_same_features_the_two_back_ends_give_the_same_captions_in_padded_passes(
    captioner, drawn_chips
):
    onnx = OnnxBackend(captioner.card)

    class SharedEncoder(TorchBackend):
        def encode(self, chips):
            features = zip(*(onnx.encode([chip]) for chip in chips), strict=True)
            return [torch.from_numpy(np.concatenate(part)) for part in features]

    backend = SharedEncoder(captioner.card, "cpu")
    backend.chips_a_pass = 3
    from_torch = Captioner(captioner.card, backend, "torch", 1).caption(drawn_chips)
    for ours, theirs in zip(captioner.caption(drawn_chips), from_torch, strict=True):
        assert (ours.text, ours.alternatives, ours.tags[0]) == (
            theirs.text,
            theirs.alternatives,
            theirs.tags[0],
        )
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.002)


def test_the_torch_back_end_captions_by_itself(captioner, drawn_chips):
    (caption,) = Captioner(
        captioner.card, TorchBackend(captioner.card, "cpu", half=False), "torch", 1
    ).caption(drawn_chips[2:3])
    assert caption.tags[0] == "water"


@pytest.fixture
def decoding(captioner):
    """The shipped decoder, and random things for it to read."""
    card = captioner.card
    heads = Heads.trained(card)
    torch.manual_seed(0)
    count = len(card.attributes)
    seen = torch.randn(1, 64, card.backbone.region_size), torch.randn(1, card.backbone.summary_size)
    with torch.no_grad():
        yield heads.decoder, seen, torch.rand(1, 2 * count), torch.randn(1, 64, count)


def test_the_attributes_alone_move_the_attention(decoding):
    decoder, seen, attributes, evidence = decoding
    memory = decoder.reader(*seen, attributes, evidence)
    other = memory._replace(keys=decoder.reader(*seen, 1 - attributes, evidence).keys)
    start = torch.zeros(1, 1, dtype=torch.int64)
    first, second = (
        decoder.writer.follow(start, start, evidence[:, :1] * 0, m)[1].exp() for m in (memory, other)
    )
    assert (first - second).abs().sum() > 0.05


def test_stepping_word_by_word_matches_the_training_pass(decoding):
    decoder, seen, attributes, evidence = decoding
    memory, writer = decoder.reader(*seen, attributes, evidence), decoder.writer
    words, voice, unsaid = torch.tensor([[0, 7, 30]]), torch.tensor([[0]]), (evidence[:, :3] > 1.5).float()
    at_once = writer.logits(writer.follow(words, voice, unsaid, memory)[0]).log_softmax(2)
    state = torch.zeros(1, 1, 2 * writer.lstm.hidden_size)
    for step in range(3):
        stepped, _, state = writer(words[:, [step]], voice, unsaid[:, [step]], state, *memory)
        torch.testing.assert_close(stepped, at_once[:, [step]], atol=1e-3, rtol=1e-3)
