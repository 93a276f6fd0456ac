"""Train `default`, and write a built-in model's folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy
import torch
from torch import Tensor, nn

from recipes import region_head, sentences
from recipes.attributes import (
    Priors,
    Targets,
    Verdicts,
    prompt_embeddings,
    targets_of,
    text_weights_of,
)
from recipes.calibration import OPEN_WEIGHT, Calibration, calibrate
from recipes.evidence import train_evidence
from recipes.examples import Example, View
from recipes.folds import FOLDS, folds_of, held_out
from recipes.labels import THINGS
from recipes.region_head import RegionVerdicts
from recipes.stacking import stack
from rs_caption.files import replacing
from rs_caption.models.backends.onnx import PERCEIVER, STEP_WEIGHTS, STEPPER
from rs_caption.models.config import POINTER, WEIGHTS, Decoding, ModelConfig, Sizes
from rs_caption.models.decoding.planner import MOST_NAMED
from rs_caption.models.decoding.pointer import SLOT_SIZE
from rs_caption.models.encoders import StoredEncoder
from rs_caption.models.encoders.siglip2 import WIDTH, Siglip2, TextTower
from rs_caption.models.nn import Standardiser
from rs_caption.models.nn.distilled import DistilledTagger
from rs_caption.models.nn.tagger import RegionHead, Tagger
from rs_caption.training.export import weightless
from rs_caption.training.features import FeatureCache
from rs_caption.training.loop import Checkpoints

log = logging.getLogger(__name__)

ENCODER = StoredEncoder(Siglip2(), Siglip2().graph())
ABOUT = {
    "training_data": [
        "RSICD (Lu, Wang, Zheng and Li, 2017): the official training split",
        "UCM (Yang and Newsam, 2010; captions by Qu, Li, Tao and Lu, 2016): the training split",
        "NAIP tiles (Ventura et al., 2024; CC BY 4.0)",
        "Open aerial, Sentinel-2 and other imagery, credited in NOTICE.md",
        "Model-labelled crops of those images, and drawn scenes",
    ],
    "terms": "See NOTICE.md beside the built-in models.",
}


class Recipe:
    """Run again with the same `work` folder, it goes on where it stopped."""

    def __init__(self, examples: Sequence[Example], work: Path, output: Path) -> None:
        self.examples, self.work, self.output = examples, work, output
        labels = [(example.maker.args, example.split, example.label) for example in examples]
        self.stages = Checkpoints(work, 0, THINGS, labels, ENCODER.digest)
        self.features = FeatureCache([example.maker for example in examples], ENCODER, work)
        self._decoder, self._words = sentences.train_decoder(
            Checkpoints(work, 0).begin("decoder", _composed())
        )

    def default(self) -> Tagger:
        examples, tagger, priors = self.examples, Tagger(Siglip2(), len(THINGS)), Priors()
        targets = targets_of(examples, priors)
        unseen = self._fit_verdicts(tagger, targets, priors)
        checkpoint = self.stages.begin("evidence")
        tagger.evidence = train_evidence(
            tagger.prompts.weight.data, self.features, examples, targets, checkpoint
        )
        real = [row for row, example in enumerate(examples) if example.view == View.PLAIN]
        self.save("default", ENCODER, tagger, calibrate(unseen[real], [examples[row] for row in real]))
        return tagger

    def _fit_verdicts(self, tagger: Tagger, targets: Targets, priors: Priors) -> Tensor:
        """Gives each chip's verdicts by a fit that did not see its source."""
        tagger.prompts.weight.data = prompts = prompt_embeddings(TextTower())
        with torch.no_grad():
            batches = torch.arange(len(self.examples)).split(128)
            raw = torch.cat([tagger.features(*self.features.tensors(rows.tolist())) for rows in batches])
        tagger.standard = Standardiser.of(raw)
        features = tagger.standard(raw)
        text_weights = text_weights_of(prompts, features, tagger.standard.spread)
        weights, biases, tagger.by_region, unseen = self._cross_fit(features, text_weights, targets, priors)
        rows = [row for row, example in enumerate(self.examples) if example.view in (View.PLAIN, View.DRAWN)]
        tagger.texts.weight.data = text_weights[0, :WIDTH].T.contiguous()
        by_text = torch.cat([features @ text_weights, tagger.leads(features).detach()[None]])
        examples = [self.examples[row] for row in rows]
        like_maps = targets_of(examples, Priors(open_weight=OPEN_WEIGHT))
        gains, offsets = stack(unseen[rows], by_text[:, rows], examples, like_maps)

        def stacked(own: Tensor, texts: Tensor) -> Tensor:
            return own * gains[0] + (texts[:, :, None] * gains[1 : 1 + len(texts), None]).sum(0)

        tagger.verdicts.weight.data = stacked(weights, text_weights).flatten(1).T.contiguous()
        tagger.verdicts.bias.data, tagger.lead_gain.data = (biases * gains[0] + offsets).flatten(), gains[-1]
        _scale(tagger.by_region.verdicts, gains[0])
        return stacked(unseen, by_text) + offsets

    def _cross_fit(
        self, features: Tensor, text_weights: Tensor, targets: Targets, priors: Priors
    ) -> tuple[Tensor, Tensor, RegionHead, Tensor]:
        """The linear weights and biases and the region head, which add up to the mean of the two opinions.

        Last comes that mean for each chip, by fits that did not see its source.
        """
        linear = Verdicts(features, text_weights, self.examples, targets, priors)
        regional = RegionVerdicts(self.features, features, text_weights, self.examples, targets)
        folds, verdicts = folds_of(self.examples), []
        for left_out in range(FOLDS + 1):  # no chip is in the last, so that fit is to them all
            is_used = (folds >= 0) & (folds != left_out)
            if not (fitted := self.stages.begin("regressions", priors, left_out)).exists():
                with replacing(fitted, is_cache=True) as draft:
                    torch.save(linear.fit(is_used), draft)
            weights, biases = torch.load(fitted, weights_only=True)
            head = regional.fit(is_used, self.stages.begin("regions", region_head.SCHEDULE, left_out))
            verdicts.append((torch.tensordot(features, weights, 1) + biases + regional.of(head)) / 2)
        _scale(head.verdicts, torch.tensor(0.5))
        unseen = held_out(folds, verdicts[FOLDS], verdicts[:FOLDS])
        return (weights + regional.text_weights) / 2, biases / 2, head, unseen

    def save(
        self, name: str, stored: StoredEncoder, tagger: Tagger | DistilledTagger, calibration: Calibration
    ) -> None:
        log.info("%s: %s", name, calibration.about["validation"])
        tagger.verdicts.bias.data += calibration.shifts.flatten()
        (folder := self.output / name).mkdir(parents=True, exist_ok=True)
        state = {key: _rounded(tensor) for key, tensor in tagger.state_dict().items()}
        state |= self._decoder.state_dict(prefix=STEP_WEIGHTS)
        halves = {key: tensor.half().contiguous().numpy() for key, tensor in state.items()}
        (folder / WEIGHTS).write_bytes(safetensors.numpy.save(halves))
        stored.save(folder)
        encoder = stored.backbone
        chip = {
            "regions": torch.zeros(1, encoder.regions_a_side**2, encoder.region_size),
            "summary": torch.zeros(1, encoder.summary_size),
        }
        so_far = {
            "token": torch.zeros(1, dtype=torch.int64),
            "planned": torch.zeros(1, MOST_NAMED, SLOT_SIZE),
            "unsaid": torch.zeros(1, MOST_NAMED),
            "state": torch.zeros(1, 2 * sentences.WIDTH),
        }
        (folder / PERCEIVER).write_bytes(weightless(tagger.eval(), "", chip, {}))
        (folder / STEPPER).write_bytes(weightless(self._decoder, STEP_WEIGHTS, so_far, {}))
        sizes, decoding = (
            Sizes(tagger.verdicts.in_features, sentences.WIDTH),
            Decoding(beams=1, confidence=calibration.confidence),
        )
        about = ABOUT | calibration.about
        ModelConfig(
            folder, name, encoder, sizes, decoding, calibration.attributes, self._words, about, POINTER
        ).save()


def _scale(layer: nn.Linear, gains: Tensor) -> None:
    layer.weight.data *= gains.reshape(-1, 1)
    layer.bias.data *= gains.flatten()


def _rounded(weights: Tensor) -> Tensor:
    """A matrix keeps about eight bits a weight, so that it compresses and the plugin's zip stays small."""
    if weights.ndim < 2:
        return weights
    steps = (weights.abs().amax(1, keepdim=True).clamp(min=1e-6) / 100).log2().floor().exp2()
    return (weights / steps).round() * steps


def _composed() -> list[str]:
    return list(map(sentences.compose, sentences.random_plans(sentences.PLANS, seed=0)))
