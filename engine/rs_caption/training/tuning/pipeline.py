"""From a model and some corrected tiles to a model that has learnt from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from rs_caption.cache import cache_folder
from rs_caption.errors import InputError, ModelError
from rs_caption.model.backbone import Weights
from rs_caption.model.card import RARITY, TRIGRAMS, Card, Learnt
from rs_caption.model.encoders import StoredEncoder
from rs_caption.model.networks.heads import Heads
from rs_caption.model.vocabulary import Vocabulary
from rs_caption.model.voices import LEARNT_VOICE
from rs_caption.training import trained_on
from rs_caption.training.checkpoints import Checkpoints
from rs_caption.training.data import CaptionedImage
from rs_caption.training.export import export
from rs_caption.training.records import save_loss_plot, save_scores
from rs_caption.training.reference import REFERENCE, read_reference
from rs_caption.training.sentences import trigram_table
from rs_caption.training.tuning.fit_writer import fit_writer, inherit
from rs_caption.training.tuning.likeness import Likeness
from rs_caption.training.tuning.notebook import Notebook, pages_of, read_notebook, save_notebook
from rs_caption.training.tuning.phrasebook import FEWEST_TILES, Phrasebook, phrasebook_of
from rs_caption.training.tuning.shifts import fit_shift

MOST_TILES, MOST_BACKGROUND = 3000, 1000


def check_tunable(card: Card) -> None:
    if card.method == "csmlf":
        raise ModelError(f"{card.name} only recites its training sentences, so it cannot be fine-tuned.")
    if not card.has(REFERENCE):
        raise ModelError(f"{card.folder} lacks {REFERENCE}, which fine-tuning needs. Train that model again.")


@contextmanager
def _one_thread() -> Iterator[None]:
    """On sums this small torch's threads gain little, and on a busy computer they stall each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def fine_tune(
    start: Card,
    images: Sequence[CaptionedImage],
    background: Sequence[CaptionedImage],
    folder: Path,
    seed: int,
) -> None:
    """It always starts from the model's first weights, with every correction that it has had since."""
    notebook = _all_lessons(start, images, background)
    pages = [page for page in notebook.values() if page.captions]
    captions = [page.captions for page in pages]
    base, trigrams = _untaught(start)
    book = phrasebook_of(base, Vocabulary(base.words, trigrams, base.lexicon), captions, seed)
    if not (book.attributes or base.decoding.planned):
        raise InputError(
            f"No new thing is named in {FEWEST_TILES} images or more, which is all that {start.name} "
            "can learn. Add images, or train a new model without --from."
        )
    card = _taught(base, book, folder)
    torch.manual_seed(seed)
    heads = _grown(start, card)
    with torch.no_grad():
        summaries = [page.summary for page in sorted(notebook.values(), key=lambda page: not page.captions)]
        summary = heads.standard_summary(torch.stack(summaries).float())
        likeness = Likeness(summary, len(pages), read_reference(start))
        regions = heads.standard_regions(torch.stack([page.regions for page in pages]).float())
        seen = regions, summary[: len(pages)]
        before = heads.attribute_head(*seen, torch.tensor([float(page.coarse) for page in pages]))
        memory = heads.decoder.reader(*seen, before.attributes, before.evidence)
        heads.shift, scores = fit_shift(likeness, card.lexicon, captions, before)

    tables = _tables(start, card, trigrams, book)
    if book.attributes:
        origin = version("rs-caption"), start.digest, list(notebook), captions
        checkpoint = Checkpoints(cache_folder("training"), seed, *origin).begin("new words")
        vocabulary = Vocabulary(card.words, trigrams, card.lexicon)
        history = fit_writer(heads.decoder.writer.new, card, vocabulary, book, memory, checkpoint)
        save_loss_plot(folder, history)
    learnt = {
        "tiles": len(pages),
        "words": list(scores),
        "skipped_words": book.skipped,
        "min_tiles": FEWEST_TILES,
    }
    about: dict[str, object] = {
        key: start.about[key] for key in ("training_data", "terms") if key in start.about
    }
    about |= {"from": start.name, "learnt": learnt, "held_out": scores}
    export(replace(card, about=about), StoredEncoder.of(start), heads, tables)
    (folder / REFERENCE).write_bytes(start.read(REFERENCE))
    save_notebook(folder, notebook)
    save_scores(folder, {"held_out": scores})
    trained_on.record(folder, images, start)


def _all_lessons(
    start: Card, images: Sequence[CaptionedImage], background: Sequence[CaptionedImage]
) -> Notebook:
    if not images:
        raise InputError("The data has no captioned image in its training split.")
    earlier = read_notebook(start)
    taught = {key: page for key, page in earlier.items() if page.captions}
    if len(taught.keys() | {image.key for image in images}) > MOST_TILES:
        raise InputError(
            f"Fine-tuning takes {MOST_TILES:,} images at most. Train a new model, without --from."
        )
    merged: dict[str, CaptionedImage] = {}
    for image in (*background, *images):  # two files, or two layers' tiles, may hold the same pixels
        captions = merged[image.key].captions if image.key in merged else ()
        merged[image.key] = replace(image, captions=captions + image.captions)
    pages = pages_of(list(merged.values()), start)
    others = [(key, page) for key, page in (earlier | pages).items() if not page.captions]
    return (
        dict(others[-MOST_BACKGROUND:]) | taught | {key: page for key, page in pages.items() if page.captions}
    )


def _untaught(card: Card) -> tuple[Card, np.ndarray]:
    """The card as it was before any fine-tuning, and its trigrams."""
    learnt, trigrams = card.learnt or Learnt(0, 0), card.table(TRIGRAMS)
    attributes, words = card.attributes[: -learnt.attributes or None], card.words[: -learnt.words or None]
    return replace(card, attributes=attributes, words=words, learnt=None), trigrams[
        trigrams[:, 0] != LEARNT_VOICE
    ]


def _taught(base: Card, book: Phrasebook, folder: Path) -> Card:
    said = [utterance.words for utterance in (*book.written, *book.composed)]
    words = sorted(set().union(*said) - set(base.words))
    longest = (
        base.decoding.max_words if base.decoding.planned else max(base.decoding.max_words, *map(len, said))
    )
    return replace(
        base,
        folder=folder,
        name=folder.name,
        decoding=replace(base.decoding, max_words=longest),
        attributes=(*base.attributes, *book.attributes),
        words=(*base.words, *words),
        learnt=Learnt(len(book.attributes), len(words)),
        shares=None,
    )


def _grown(start: Card, card: Card) -> Heads:
    """The first weights of `start`, with room for what `card` has more."""
    heads, trained = Heads(card), Heads.trained(start)
    for name in ("standard_regions", "standard_summary", "attribute_head", "search_head"):
        setattr(heads, name, getattr(trained, name))
    heads.decoder.reader = trained.decoder.reader
    writer = getattr(trained.decoder.writer, "old", trained.decoder.writer)
    if card.learnt and card.learnt.attributes:
        heads.decoder.writer.old = writer
        inherit(heads.decoder.writer.new, writer)
    else:
        heads.decoder.writer = writer
    return heads.eval()


def _tables(start: Card, card: Card, trigrams: np.ndarray, book: Phrasebook) -> Weights:
    if card.decoding.planned:
        spoken = ((LEARNT_VOICE, utterance.words) for utterance in (*book.written, *book.composed))
        return {TRIGRAMS: np.concatenate([trigrams, trigram_table(card.words, spoken)])}
    rarity = start.table(RARITY)[: len(start.words) - (start.learnt.words if start.learnt else 0)]
    return start.tables() | {
        TRIGRAMS: trigrams,
        RARITY: np.pad(rarity, (0, len(card.words) - len(rarity)), constant_values=np.median(rarity)),
    }
