"""Score an exported model on cached features, through the same graphs and search as `evaluate`."""

from collections.abc import Sequence
from dataclasses import replace

from rs_caption.cache import cache_folder
from rs_caption.model.card import Card
from rs_caption.model.encoders import StoredEncoder
from rs_caption.training import metrics
from rs_caption.training.corpus import Corpus, evenly
from rs_caption.training.data import CaptionedImage
from rs_caption.training.data.splits import VALIDATION
from rs_caption.training.features import Features
from rs_caption.training.own.mentions import mentioned
from rs_caption.training.own.pictures import examples_of
from rs_caption.training.records import save_scores
from rs_caption.training.validation import fit_confidence, narrate

MOST_SCORED = 1200


def validated(card: Card, corpus: Corpus) -> Card:
    """Save the card with its scores, and with a confidence fitted to agreement with the references."""
    rows = evenly(corpus.rows(VALIDATION), MOST_SCORED).tolist()
    references = [corpus.examples[row].captions for row in rows]
    said = narrate(card, corpus.features, rows, [None] * len(rows))
    named = [set[int]().union(*mentioned(own, card.lexicon)) for own in references]
    agreed = [bool(one.claims) and one.claims <= own for one, own in zip(said, named, strict=True)]
    scores = {"images": len(rows), **metrics.score([one.text for one in said], references)}
    decoding = replace(card.decoding, confidence=fit_confidence(said, agreed))
    card = replace(card, decoding=decoding, about=card.about | {"validation": scores})
    save_scores(card.folder, {"validation": scores})
    card.save()
    return card


def captions_of(card: Card, images: Sequence[CaptionedImage]) -> list[str]:
    """For pictures with no ground size. Models with the same encoder share its work."""
    drawings = [example.drawing for example in examples_of(images, card.backbone.input_size, card.posed)]
    features = Features(drawings, StoredEncoder.of(card), cache_folder("features"))
    return [one.text for one in narrate(card, features, range(len(images)), [None] * len(images))]
