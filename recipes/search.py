"""Fits the query side of search in SigLIP2's space. `rs_caption.search.probes` says how it is used."""

import json
import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from recipes import views
from recipes.attributes import minimise
from recipes.examples import Example, View
from recipes.labels import indices
from recipes.search_probes import FOLDS, Chips, colours_of, fit_probes, with_colours
from recipes.search_wordings import Encode, embed, every_name, with_gates
from rs_caption.datasets.splits import TRAIN
from rs_caption.models.encoders import StoredEncoder
from rs_caption.models.encoders.siglip2 import TOWERS, WIDTH, Siglip2, TextTower
from rs_caption.models.taxonomy import things
from rs_caption.progress import track
from rs_caption.search.parsing import parse
from rs_caption.search.probes import (
    WEIGHTS,
    Floats,
    QueryMap,
    unit,
)
from rs_caption.training.features import FeatureCache, open_store

WORDING_RANK, DESCRIPTION_RANK = 16, 96
DESCRIPTION_PREVALENCE = 0.02
DESCRIPTION_DECAY = 0.001
RSICD_SIZE = 224
AKIN = (("lake", "pond"), ("ships", "boats"), ("river", "canal", "stream"), ("port", "marina", "pier"))
"""People draw no firm line between these, so an example of one says nothing against the others."""


def refit(examples: Sequence[Example], features: FeatureCache, data: Path, work: Path) -> None:
    """Writes `probes.WEIGHTS`. `features` are SigLIP2's, of `examples`. Encodings are kept in `work`."""
    fit(_chips(examples, features), _cached_encoder(work), *_described(data, work)).save(WEIGHTS)


def _chips(examples: Sequence[Example], features: FeatureCache) -> Chips:
    """RSICD and UCM have crops enough without their degraded views."""
    rows = [
        row
        for row, one in enumerate(examples)
        if one.split == TRAIN and one.view != View.NOISY and not (one.view == View.DEGRADED and one.caption)
    ]
    labels, absent = np.zeros((2, len(rows), len(things())), bool)
    folds = np.full(len(rows), -1)
    for place, one in enumerate(examples[row] for row in rows):
        labels[place, list(one.label.certain)] = absent[place, list(one.label.absent)] = True
        if one.view != View.DRAWN:
            folds[place] = zlib.crc32(one.scene.encode()) % FOLDS
    for akin in (list(indices(*names)) for names in AKIN):
        absent[:, akin] &= ~labels[:, akin].any(1, keepdims=True)
    captions = np.array([examples[row].caption for row in rows], object)
    return Chips(_embeddings(features, rows), labels, labels | absent, folds, captions)


def _described(data: Path, work: Path) -> tuple[list[str], Floats]:
    """RSICD's training captions, each with the embedding of its picture."""
    listed = json.loads((data / "rsicd" / "dataset.json").read_bytes())["images"]
    images = [image for image in listed if image["split"] == TRAIN]
    crops = [views.Crop(f"rsicd/images/{image['filename']}", 0, 0, RSICD_SIZE, data) for image in images]
    encoder = StoredEncoder(Siglip2(), Siglip2().graph())
    features = FeatureCache([partial(views.plain, crop) for crop in crops], encoder, work)
    pairs = dict.fromkeys((one["raw"], row) for row, image in enumerate(images) for one in image["sentences"])
    return [caption for caption, _ in pairs], _embeddings(features, [row for _, row in pairs])


def _embeddings(features: FeatureCache, rows: Sequence[int]) -> Floats:
    return unit(features.summary(rows)[:, :WIDTH].astype(np.float32))


def _cached_encoder(work: Path) -> Encode:
    path, tower = work / f"texts-{TOWERS.path.stem}.sqlite", cache(TextTower)

    def encode(texts: Sequence[str]) -> Floats:
        with closing(open_store(path, "vectors (text TEXT PRIMARY KEY, vector BLOB)")) as store:

            def stored(text: str) -> tuple[bytes] | None:
                return store.execute("SELECT vector FROM vectors WHERE text = ?", [text]).fetchone()

            if missing := [text for text in dict.fromkeys(texts) if not stored(text)]:
                for text in track(missing, "Encoding texts", len(missing), stay=False):
                    store.execute(
                        "REPLACE INTO vectors VALUES (?, ?)", [text, tower().encode([text]).tobytes()]
                    )
            vectors = bytearray().join(row[0] for row in map(stored, texts) if row)
        return np.frombuffer(vectors, np.float32).reshape(-1, WIDTH)

    return encode


def fit(chips: Chips, encode: Encode, captions: Sequence[str], captioned: Floats) -> QueryMap:
    """`captioned` holds the embedding of each caption's picture. The log says how far the scores hold."""
    names = list(every_name())
    texts, own = embed(encode, [name for name, *_ in names]), np.array([thing for _, thing, _ in names])
    centres = np.array([texts[own == thing].mean(0) for thing in range(len(things()))])
    wording = np.linalg.svd(texts - centres[own], full_matrices=False)[2]
    prompted = unit(np.array([embed(encode, [*thing.prompts, thing.name]).mean(0) for thing in things()]))
    mean_image = chips.embeddings[chips.is_complete].mean(0)
    nothing = np.zeros((0, 0), np.float32)
    model = QueryMap(
        *([thing.name for thing in things()], nothing, centres, wording[:WORDING_RANK]),
        *(mean_image, texts.mean(0), *[nothing] * 7),
    )
    model = replace(model, probes=fit_probes(chips, prompted, mean_image))
    colours = colours_of([*captions, *chips.captions], np.vstack([captioned, chips.embeddings]))
    model = with_gates(with_colours(model, colours), chips, colours, encode)
    read = {
        row: readings[0].whole.text for row, text in enumerate(captions) if (readings := parse(text).readings)
    }
    return _with_descriptions(model, embed(encode, list(read.values())), captioned[list(read)])


def _with_descriptions(model: QueryMap, texts: Floats, pictures: Floats) -> QueryMap:
    """Learns to rank each caption's own picture first."""
    centred = unit(texts - model.mean_text)
    down = np.linalg.svd(centred, full_matrices=False)[2][:DESCRIPTION_RANK].T
    x, y = torch.tensor(centred), torch.tensor(pictures - model.mean_image)
    deviations = (centred @ down).std(0)
    reduced = torch.tensor(centred @ down / np.sqrt(deviations))
    free, scale = torch.zeros(DESCRIPTION_RANK, WIDTH, requires_grad=True), torch.ones(1, requires_grad=True)
    batches = torch.tensor(np.random.default_rng(0).permutation(len(x))).tensor_split(max(1, len(x) // 1200))

    def directions(rows: Tensor) -> Tensor:
        return 50 * scale * x[rows] + 10 * reduced[rows] @ free

    def loss() -> Tensor:
        losses = [cross_entropy(directions(rows) @ y[rows].T, torch.arange(len(rows))) for rows in batches]
        return torch.stack(losses).mean() + DESCRIPTION_DECAY * free.square().sum()

    minimise(loss, [free, scale], 40)
    with torch.no_grad():
        # Less the log of its mean, a score is a log likelihood ratio. That mean is nearly linear in the text.
        means = torch.cat(
            [(directions(rows) @ y[rows].T).logsumexp(1) - np.log(len(rows)) for rows in batches]
        )
        terms = np.column_stack([centred @ down, np.ones(len(x))])
        fitted = np.linalg.lstsq(terms, means.numpy(), rcond=None)[0]
    lines = 10 * free.detach().numpy() / np.sqrt(deviations)[:, None]
    up = np.column_stack([lines, -lines @ model.mean_image - fitted[:-1]]).astype(np.float32)
    scales = np.array([50 * scale.item(), np.log(DESCRIPTION_PREVALENCE) - fitted[-1]], np.float32)
    return replace(model, down=down, up=up, description_scale=scales)
