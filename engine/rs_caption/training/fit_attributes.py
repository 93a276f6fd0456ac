"""Train the attribute head, and note what it sees in every example."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.networks.attribute_head import AttributeHead, AttributeLogits, peak
from rs_caption.model.voices import Voice
from rs_caption.training.cleaning import clean
from rs_caption.training.concepts import LEXICON, indices
from rs_caption.training.corpus import Corpus
from rs_caption.training.data.splits import TRAIN
from rs_caption.training.example import Example, Source
from rs_caption.training.loop import Schedule, fit, sample

# People nearly always mention these, so a picture whose captions do not name one lacks it.
CONSPICUOUS = indices(
    "stadium", "overpass", "bridge", "railway", "airport", "planes", "port", "storage tanks",
    "baseball field", "golf course", "church", "desert", "mountains", "sea", "beach", "snow", "cloud",
    "blank",
)  # fmt: skip
MENTION_WEIGHT = 0.5
PICTURE_SHARE = 0.4
VOICE_WEIGHTS = torch.tensor([{Voice.RSICD: 2.0, Voice.UCM: 12.0}.get(voice, 1.0) for voice in Voice])
IGNORED = -1


class Sightings(NamedTuple):
    attributes: Tensor
    """Each example's `present` probabilities, then its `main` ones."""
    evidence: Tensor


def fit_attributes(corpus: Corpus, width: int, schedule: Schedule, checkpoint: Path) -> AttributeHead:
    head = AttributeHead(corpus.backbone, len(LEXICON), width)
    targets, weights = (torch.tensor(part) for part in zip(*map(_targets, corpus.examples), strict=True))
    # A plain crop looks just like the picture that it was cut from, so it says nothing of the voice.
    voices = torch.tensor([IGNORED if e.source == Source.TILE else e.voice for e in corpus.examples])
    labelled = corpus.rows(TRAIN, lambda example: example.label)
    pictures = corpus.rows(TRAIN, lambda example: not example.label)

    def loss_of(rows: Tensor) -> Tensor:
        logits = head(corpus.regions(rows), corpus.summary(rows), corpus.coarse[rows])
        voice = functional.cross_entropy(logits.voices, voices[rows], VOICE_WEIGHTS, ignore_index=IGNORED)
        return attribute_loss(logits, targets[rows], weights[rows]) + voice

    fit(head, loss_of, lambda: torch.cat([labelled, sample(pictures, PICTURE_SHARE)]), schedule, checkpoint)
    return head


def attribute_loss(logits: AttributeLogits, targets: Tensor, weights: Tensor) -> Tensor:
    """Targets and weights are (chips, 2, attributes): for `present`, and for `main`."""
    whole = _wrongness(torch.stack([logits.present, logits.main], 1), targets, weights)
    # The regions alone must find each attribute too, or their evidence would not mark where it is.
    return whole + 0.5 * _wrongness(peak(logits.evidence), targets[:, 0], weights[:, 0])


@torch.no_grad()
def sightings(head: AttributeHead, corpus: Corpus) -> Sightings:
    attributes, evidence = [], []
    for rows in torch.arange(len(corpus.examples)).split(128):
        logits = head(corpus.regions(rows), corpus.summary(rows), corpus.coarse[rows])
        attributes.append(logits.attributes)
        evidence.append(logits.evidence.half())
    return Sightings(torch.cat(attributes), torch.cat(evidence))


def _wrongness(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / len(
        logits
    )


def _targets(example: Example) -> tuple[list[list[float]], list[list[float]]]:
    """The targets for `present` and for `main`, and their weights."""
    everything = range(len(LEXICON))
    if label := example.label:
        certain, possible, main = label.certain, label.possible, LEXICON.with_parents(label.main)
        present = [1.0 if a in certain else 0.5 * (a in possible) for a in everything]
        # In a drawn scene, an unsure attribute is unknown rather than faint.
        weights = [0.2 if example.source == Source.DRAWN and share == 0.5 else 1.0 for share in present]
        return [present, [float(a in main) for a in everything]], [weights, [1.0] * len(LEXICON)]
    sentences = [clean(caption) or "" for caption in example.captions]
    named = LEXICON.with_parents(claim for sentence in sentences for claim in LEXICON.claims(sentence))
    present = [float(a in named) for a in everything]
    weights = [MENTION_WEIGHT * (a in named or a in CONSPICUOUS) for a in everything]
    return [present, present], [weights, [MENTION_WEIGHT * (a in CONSPICUOUS) for a in everything]]
