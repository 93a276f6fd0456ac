from functools import partial

import pytest
import torch

from recipes import views
from recipes.calibration import calibrate
from recipes.examples import Example, View
from recipes.labels import LEXICON, THINGS, Label, indices

pytestmark = pytest.mark.torch


def test_a_thing_with_only_false_alarms_is_withheld_but_blank_never_is(tmp_path):
    maker = partial(views.plain, views.Crop("lawn.png", 0, 0, 200, tmp_path))
    examples = [
        Example(maker, View.PLAIN, Label(indices("grass")), f"scene {number}", caption=caption)
        for number, caption in enumerate(["", "Grass."] * 10)
    ]
    logits = torch.full((len(examples), 3, len(THINGS)), -9.0)
    logits[:, :, LEXICON.index["grass"]] = 9
    logits[0, :, LEXICON.index["blank"]] = logits[1, :, LEXICON.index["quarry"]] = 9
    withheld = {thing.name for thing in calibrate(logits, examples).attributes if thing.withheld}
    assert withheld == {"quarry"} | {thing.name for thing in THINGS if thing.withheld}
