"""Each method's decoder, as a choice of reader and writer."""

from torch import nn

from rs_caption.errors import ModelError
from rs_caption.model.card import Card
from rs_caption.model.networks import nearest, published
from rs_caption.model.networks.decoder import Decoder, Reader, Writer
from rs_caption.model.timm_backbone import TimmBackbone


def decoder_of(card: Card, attributes: int, words: int) -> Decoder:
    return Decoder(_reader(card, attributes), writer_of(card, attributes, words))


def _reader(card: Card, attributes: int) -> nn.Module:
    backbone, width = card.backbone, card.sizes.decoder
    match card.method:
        case "default":
            return Reader(backbone, attributes, width)
        case "csmlf":
            return nearest.NearestReader(backbone, card.sizes.sentences, card.decoding.max_words, width)
        case "multimodal":
            return published.SummaryReader(backbone, width)
        case "attention" | "inception-gru":
            return published.RegionReader(backbone, width)
    if not (isinstance(backbone, TimmBackbone) and backbone.classes):
        raise ModelError(f"{card.method} needs an encoder with a classifier, which {backbone.repo} lacks.")
    vector = published.AttributeVector(
        backbone.classes, card.sizes.attribute_vector, softmax=card.method == "sm-att"
    )
    return published.RegionReader(backbone, width, vector)


def writer_of(card: Card, attributes: int, words: int) -> nn.Module:
    regions, width = card.backbone.regions_a_side**2, card.sizes.decoder
    match card.method:
        case "default":
            return Writer(words, attributes, width)
        case "csmlf":
            return nearest.Reciter(words, regions)
        case "inception-gru":
            return published.RecurrentWriter(
                words, regions, width, published.Additive(width), published.Gru(width)
            )
    return published.RecurrentWriter(words, regions, width, published.Bilinear(width), published.Lstm(width))
