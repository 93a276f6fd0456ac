from functools import partial
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from recipes import builtin, distil, drawings, region_head, sentences, views
from recipes.attributes import Priors, targets_of
from recipes.examples import Example, View
from recipes.labels import THINGS, Label, indices
from rs_caption.models.captioner import load_captioner
from rs_caption.models.config import read_config
from rs_caption.models.encoders.siglip2 import WIDTH, Siglip2
from rs_caption.training.loop import Schedule, fit

SUMMARY = Siglip2.summary_size
KINDS = {"water": drawings.open_water, "cloud": partial(drawings.cloud, None, 1.0)}


def test_the_recipe_makes_both_built_in_models_and_they_know_the_chips_taught(tmp_path, monkeypatch):
    # The text tower takes minutes over the prompts, and the default model has them already.
    prompts = torch.from_numpy(read_config().weights()["prompts.weight"])
    monkeypatch.setattr(builtin, "prompt_embeddings", lambda tower: prompts)
    monkeypatch.setattr(sentences, "PLANS", 256)
    monkeypatch.setattr(distil, "REFIT", Schedule(100, 2e-3, 128, 0))  # an epoch is one step here

    def saved(name, seed):
        (path := tmp_path / f"open/source {seed}/{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(KINDS[name](seed)).save(path)
        return views.Crop(path.relative_to(tmp_path).as_posix(), 0, 0, views.SIZE, tmp_path)

    examples = [
        Example(
            partial(views.plain, saved(name, seed)),
            view,
            Label(indices(name)),
            scene=f"{name} {seed}",
            split="train" if seed < 20 else "val",
            caption=name * (seed % 2),
        )
        for name in KINDS
        for seed in range(24)  # with few scenes, the texts count for more than the examples
        for view in (View.PLAIN, View.NOISY)
    ]
    recipe = builtin.Recipe(examples, tmp_path / "work", tmp_path)
    distil.distil(recipe, recipe.default())
    for name in ("default", "fast"):
        captioner = load_captioner(tmp_path / name, "cpu")
        for kind, draw in KINDS.items():
            tags = [caption.tags for caption in captioner.caption(list(map(draw, range(6))))]
            assert all(kind in own for own in tags), name
            # Thresholds from so few chips allow a false alarm or two.
            assert tags.count((kind,)) >= 4, name


def test_the_region_head_finds_a_thing_that_fills_one_region(tmp_path, monkeypatch):
    monkeypatch.setattr(region_head, "SCHEDULE", Schedule(12, 3e-3, 32, 0.1))
    torch.manual_seed(0)
    count, (boats,) = 400, indices("boats")
    has_boat = torch.arange(count) % 2 == 1
    regions = torch.randn(count, 49, WIDTH)
    regions[has_boat, torch.randint(49, [count // 2])] += 2 * torch.randn(WIDTH)
    regions = 0.02 * regions + torch.randn(WIDTH) / 20  # small and off centre, as the encoder's are
    labels = Label(indices("water")), Label(indices("water", "boats"))
    examples = [Example(partial(int), View.PLAIN, labels[shown], "a bay") for shown in has_boat]
    features, no_texts = torch.zeros(count, SUMMARY), torch.zeros(2, SUMMARY, len(THINGS))
    cache = SimpleNamespace(tensors=lambda rows: (regions[rows], features[rows]))
    verdicts = region_head.RegionVerdicts(cache, features, no_texts, examples, targets_of(examples, Priors()))
    head = verdicts.fit(is_used := torch.arange(count) < 320, tmp_path / "regions-0.pt")
    assert torch.equal(verdicts.of(head)[~is_used, 0, boats] > 0, has_boat[~is_used])


def test_a_stopped_fit_goes_on_to_the_weights_of_an_unbroken_one(tmp_path):
    def fitted(checkpoint, steps_allowed):
        torch.manual_seed(0)
        inputs, network = torch.randn(20, 3), torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1))
        allowance = iter(range(steps_allowed))

        def loss_of(rows):
            next(allowance)
            return network(inputs[rows]).square().mean()

        fit(network, loss_of, lambda: torch.arange(20), Schedule(4, 0.1, 10, 0.1), tmp_path / checkpoint)
        return network[1].weight

    with pytest.raises(StopIteration):
        fitted("broken.pt", 5)
    assert torch.equal(fitted("broken.pt", 4), fitted("unbroken.pt", 8))
