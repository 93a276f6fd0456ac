"""Which of a row's texts count in a search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rs_caption.layer.schema import ALTERNATIVE_SEPARATOR, TAG_SEPARATOR
from rs_caption.query.terms import terms_of
from rs_caption.query.word_index import Kind, Passage
from rs_caption.query.words import stems_of

TEXT_FIELDS = ("caption", "correction", "tags", "alternatives")


@dataclass(frozen=True)
class Batch:
    """Some rows of a layer. A missing text is empty; in another program's layer, its text is the caption."""

    fids: NDArray[np.int64]
    captions: Sequence[str]
    corrections: Sequence[str]
    tags: Sequence[str]
    alternatives: Sequence[str]
    image_vectors: NDArray[np.int8]
    """Zeros for a row that has none, and of width 0 where no row can have one."""

    @property
    def columns(self) -> tuple[Sequence[str], ...]:
        return self.captions, self.corrections, self.tags, self.alternatives

    def sentences(self) -> list[str]:
        """For each row the text that gives its meaning, or none where its image does."""
        rows = zip(self.captions, self.corrections, np.count_nonzero(self.image_vectors, 1), strict=True)
        return [correction or ("" if has_image else caption) for caption, correction, has_image in rows]


def passages_of(caption: str, correction: str, tags: str, alternatives: str) -> list[Passage]:
    """A correction overrules the model's sentences, and the tags that its caption named."""
    own_tags = tags.split(TAG_SEPARATOR)
    if correction:
        named = {stems for term in terms_of(caption) for stems in (term.stems, *term.synonyms)}
        overruled = {stem for stems in named for stem in stems}
        kept = [tag for tag in own_tags if overruled.isdisjoint(stems_of(tag))]
        return [(Kind.SENTENCE, correction), *((Kind.TAG, tag) for tag in kept)]
    return [
        (Kind.SENTENCE, caption),
        *[(Kind.TAG, tag) for tag in own_tags],
        *[(Kind.ALTERNATIVE, other) for other in alternatives.split(ALTERNATIVE_SEPARATOR)],
    ]
