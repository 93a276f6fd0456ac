import json
from functools import partial

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from rs_caption.cli import main
from rs_caption.model import load_captioner
from rs_caption.model.voices import Voice
from rs_caption.training.example import Example, Source
from rs_caption.training.labels import Label
from rs_caption.training.loop import Schedule, fit
from rs_caption.training.recipe import Recipe, train
from rs_caption.training.scenes import drawings

KINDS = {"water": drawings.open_water, "cloud": partial(drawings.cloud, None, 1.0)}


def test_a_model_trained_on_a_few_chips_tells_them_apart_without_torch_in_the_loop(tmp_path):
    examples = [
        Example(partial(draw, seed), Source.DRAWN, "train" if seed < 6 else "val", Voice.MAP, Label.of(name))
        for name, draw in KINDS.items()
        for seed in range(8)
    ]
    recipe = Recipe(
        attributes=Schedule(40, 3e-3, 12, 0),
        decoder=Schedule(70, 1e-2, 12, 0),
        search=Schedule(2, 1e-3, 12, 0),
    )
    card = train(examples, recipe, tmp_path / "work", tmp_path / "tiny")
    water, cloud = load_captioner(card.folder, "cpu").caption([draw(0) for draw in KINDS.values()])
    assert "open water" in water.text.lower()
    assert "cloud" in cloud.text.lower()
    assert card.about["validation"]["chips"] == 4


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


@pytest.fixture
def data(tmp_path):
    (tmp_path / "imgs").mkdir()
    captions = {
        "water": "Open water stretches across the whole area .",
        "cloud": "Clouds hide the ground from view .",
    }
    for name, draw in KINDS.items():
        Image.fromarray(draw(1)).save(tmp_path / "imgs" / f"{name}.tif")
    images = [
        {"filename": f"{name}.tif", "split": "test", "sentences": [{"raw": raw}]}
        for name, raw in captions.items()
    ]
    (tmp_path / "dataset.json").write_text(json.dumps({"images": images}), "utf-8-sig")
    return tmp_path


def evaluate(*arguments):
    return CliRunner().invoke(
        main, ["evaluate", *map(str, arguments)], catch_exceptions=False, env={"PATH": ""}
    )


def test_evaluate_writes_predictions_and_scores_them(data):
    predictions = data / "results.json"
    result = evaluate(data, "--json", "--predictions", predictions)
    assert "Java" in result.stderr
    assert 0 < json.loads(result.stdout)["BLEU-1"] < 1
    results = json.loads(predictions.read_text())
    results[0]["caption"], results[1]["caption"] = (
        "Open water stretches across the whole area.",
        "clouds hide the ground from view",
    )
    predictions.write_text(json.dumps(results))
    scores = json.loads(evaluate(data, "--json", "--predictions", predictions).stdout)
    assert (scores["BLEU-4"], scores["ROUGE-L"], scores["CIDEr"]) == (1, 1, 10)


def test_a_split_typed_loosely_still_counts(data):
    index = data / "dataset.json"
    index.write_text(index.read_text("utf-8-sig").replace('"test"', '"Test "', 1))
    assert json.loads(evaluate(data, "--json").stdout)["images"] == 2


def test_evaluate_names_what_is_wrong_with_the_data(data):
    assert "Its splits: test" in evaluate(data, "--split", "val").stderr
    (data / "imgs" / "cloud.tif").unlink()
    assert "cloud.tif" in evaluate(data).stderr
    (data / "dataset.json").write_text('{"annotations": []}')
    assert "not a caption set" in evaluate(data).stderr
    assert "Cannot read" in evaluate(data / "absent").stderr
