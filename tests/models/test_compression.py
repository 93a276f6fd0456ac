import numpy as np
import torch

from recipes.graphs.compression import Units, pruning
from rs_caption.models.encoders.compression import cosines, denoised, prune, smooth


def a_block(rng, width, units):
    shapes = {"qkv": (width, 3 * width), "proj": (width, width), "fc1": (width, units), "fc2": (units, width)}
    shapes |= {"norm1": (width,), "norm2": (width,)}
    return {
        f"{layer}.{part}": rng.normal(0, 0.3, size).astype(np.float32)
        for layer, shape in shapes.items()
        for part, size in (("weight", shape), ("bias", shape[-1]))
    }


def linear(block, layer, inputs):
    return inputs @ block[f"{layer}.weight"] + block[f"{layer}.bias"]


def test_pruning_drops_idle_and_repeated_units_and_the_rest_stand_in():
    rng = np.random.default_rng(0)
    block, inputs = a_block(rng, 32, 200), rng.normal(size=(50, 40, 32)).astype(np.float32)
    block["fc1.weight"][:, :30], block["fc1.bias"][:30] = 0, 1
    for part in ("fc1.weight", "fc1.bias"):
        block[part][..., 30:40] = 2 * block[part][..., 40:50]
    hidden, units = linear(block, "fc1", inputs).clip(0), Units(200)
    wanted = linear(block, "fc2", hidden)
    gradient = (rng.normal(size=wanted.shape) @ block["fc2.weight"].T).astype(np.float32)
    units.add(torch.from_numpy(hidden), torch.from_numpy(gradient))

    prune(block, pruning(units, torch.from_numpy(block["fc2.weight"]), 160))

    assert block["fc1.weight"].shape == (32, 160)
    error = linear(block, "fc2", linear(block, "fc1", inputs).clip(0)) - wanted
    assert np.square(error).mean() < 0.002 * wanted.var((0, 1)).mean()


def test_smoothing_changes_the_size_of_inputs_and_no_output():
    rng = np.random.default_rng(0)
    block, normal = a_block(rng, 8, 32), rng.normal(size=(5, 8))

    def run():
        first, second = (
            normal * block[f"{norm}.weight"] + block[f"{norm}.bias"] for norm in ("norm1", "norm2")
        )
        query, key, value = np.split(linear(block, "qkv", first), 3, 1)
        return np.hstack([query, key, linear(block, "proj", value), linear(block, "fc1", second)]), second

    before, large = run()
    smooth(block, factors := {layer: rng.uniform(0.25, 9, 8) for layer in ("qkv", "proj", "fc1")})
    after, small = run()
    np.testing.assert_allclose(after, before, atol=1e-5)
    np.testing.assert_allclose(small * factors["fc1"], large, atol=1e-5)


def test_a_denoised_embedding_sees_each_frequency_at_its_gain():
    rng = np.random.default_rng(0)
    embedding, gains = rng.normal(size=(48, 5)).astype("f4"), rng.random((4, 4, 3), "f4")
    waves = cosines(gains.shape)
    assert np.ptp(waves[0]) < 1e-9 and np.ptp(waves[1].reshape(4, 4, 3), (0, 1)).max() < 1e-9
    seen = waves @ denoised(embedding, gains)
    np.testing.assert_allclose(seen, gains.reshape(-1, 1) * (waves @ embedding), atol=1e-5)
