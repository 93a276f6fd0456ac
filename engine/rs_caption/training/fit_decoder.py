"""Train the decoder to say what its plan asks for, and to look at each thing as it names it."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from rs_caption.model.networks.decoder import Decoder, Reader, Writer
from rs_caption.model.vocabulary import PADDING, STOP, Vocabulary
from rs_caption.model.voices import Voice
from rs_caption.training.concepts import LEXICON
from rs_caption.training.corpus import Corpus
from rs_caption.training.data.splits import TRAIN
from rs_caption.training.fit_attributes import Sightings
from rs_caption.training.loop import Schedule, fit, sample

# The share of each voice's examples in an epoch; above 1, they come several times.
EPOCH_SHARES = {Voice.MAP: 0.5, Voice.LAND_COVER: 0.5, Voice.RSICD: 0.9, Voice.UCM: 2}
GUIDANCE = 0.1


def fit_decoder(
    corpus: Corpus,
    seen: Sightings,
    sentences: Sequence[Sequence[list[str]]],
    vocabulary: Vocabulary,
    width: int,
    schedule: Schedule,
    checkpoint: Path,
) -> Decoder:
    """`sentences` has those of each training example, in order."""
    decoder = Decoder(
        Reader(corpus.backbone, len(LEXICON), width), Writer(len(vocabulary), len(LEXICON), width)
    )
    voices = torch.tensor([example.voice for example in corpus.examples])
    lessons = {
        row: [_lesson(sentence, vocabulary, planned=bool(corpus.examples[row].label)) for sentence in own]
        for row, own in zip(corpus.rows(TRAIN).tolist(), sentences, strict=True)
        if own
    }
    rows_by_voice = {
        voice: torch.tensor([row for row in lessons if voices[row] == voice]).long() for voice in Voice
    }

    def epoch_rows() -> Tensor:
        parts = [
            sample(rows, EPOCH_SHARES[voice])
            if EPOCH_SHARES[voice] < 1
            else rows.repeat(int(EPOCH_SHARES[voice]))
            for voice, rows in rows_by_voice.items()
        ]
        return torch.cat(parts)

    def loss_of(rows: Tensor) -> Tensor:
        picks = torch.randint(1 << 30, [len(rows)]).tolist()
        chosen = [
            lessons[row][pick % len(lessons[row])] for row, pick in zip(rows.tolist(), picks, strict=True)
        ]
        targets, named, unsaid = (
            pad_sequence(list(part), True, PADDING) for part in zip(*chosen, strict=True)
        )
        words = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=STOP)
        evidence = seen.evidence[rows].float()
        memory = decoder.reader(corpus.regions(rows), corpus.summary(rows), seen.attributes[rows], evidence)
        followed = decoder.writer.follow(
            words[:, None], voices[rows], unsaid[:, None].clamp(min=0).float(), memory
        )
        blended, attention = (part[:, 0] for part in followed)
        real, naming = targets != PADDING, named != PADDING
        wording = functional.cross_entropy(decoder.writer.logits(blended[real]), targets[real])
        where = evidence.transpose(1, 2)[naming.nonzero()[:, 0], named[naming]].softmax(1)
        return wording - GUIDANCE * (where * attention[naming]).sum() / naming.sum().clamp(min=1)

    fit(decoder, loss_of, epoch_rows, schedule, checkpoint)
    return decoder


def _lesson(sentence: list[str], vocabulary: Vocabulary, *, planned: bool) -> tuple[Tensor, Tensor, Tensor]:
    """For each step: the word, the attribute that it helps to name, and what the plan still holds."""
    targets = [*(vocabulary.index[word] for word in sentence), STOP]
    named = [PADDING] * len(targets)
    mentions = LEXICON.mentions(" ".join(sentence))
    for attribute, places in mentions:
        named[places.start : places.stop] = [attribute] * len(places)
    plan = LEXICON.most_specific(attribute for attribute, _ in mentions) if planned else frozenset()
    return torch.tensor(targets), torch.tensor(named), still_unsaid(sentence, plan, vocabulary, len(LEXICON))


def still_unsaid(
    sentence: Sequence[str], plan: frozenset[int], vocabulary: Vocabulary, attributes: int
) -> Tensor:
    """For each word and the STOP after them, what the plan has yet to name."""
    numbers = [vocabulary.index[word] for word in sentence]
    claims = vocabulary.claims[[STOP, *numbers], [*numbers, STOP]].tolist()
    unsaid = torch.zeros(len(claims), attributes, dtype=torch.int8)
    for attribute in plan:
        unsaid[: claims.index(attribute) + 1, attribute] = 1
    return unsaid
