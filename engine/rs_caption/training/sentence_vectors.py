"""The sentence encoder's vectors for training texts, computed once and kept."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from rs_caption.cache import cache_folder
from rs_caption.model.hub import SENTENCE_ENCODER
from rs_caption.model.relevance import VECTOR_SIZE
from rs_caption.model.sentences import SentenceEncoder
from rs_caption.training.progress import track
from rs_caption.training.store import open_store


def sentence_vectors(texts: Sequence[str]) -> NDArray[np.float32]:
    path = cache_folder("training") / f"sentences-{SENTENCE_ENCODER.sha256[:16]}.sqlite"
    with closing(open_store(path, "vectors (text TEXT PRIMARY KEY, vector BLOB)")) as store:
        if missing := set(texts) - {text for (text,) in store.execute("SELECT text FROM vectors")}:
            encoder = SentenceEncoder()
            for text in track(missing, "Encoding sentences", len(missing)):
                row = text, encoder.encode([text]).tobytes()
                store.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", row)
        found = (store.execute("SELECT vector FROM vectors WHERE text = ?", [text]) for text in texts)
        vectors = bytearray().join(rows.fetchone()[0] for rows in found)
    return np.frombuffer(vectors, np.float32).reshape(-1, VECTOR_SIZE)
