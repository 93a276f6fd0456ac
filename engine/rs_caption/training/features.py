"""The frozen encoder's features, computed once and kept, so that a laptop can train."""

import os
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from rs_caption.model.backbone import Backbone
from rs_caption.model.chips import Chip
from rs_caption.model.digest import digest
from rs_caption.model.onnx_encoder import int8_encoder
from rs_caption.training.encoder_graph import encoder_graph

Drawing = partial[Chip]
"""A call that makes a chip. Its function's name and its arguments are the key to its features."""


@dataclass(frozen=True)
class Features:
    regions: NDArray[np.float16]
    summary: NDArray[np.float16]


def features_of(drawings: Sequence[Drawing], backbone: Backbone, work: Path) -> Features:
    """They come from the int8 encoder that ships, so the heads learn its rounding too."""
    work.mkdir(parents=True, exist_ok=True)
    path = work / f"features-{digest(repr(backbone).encode())}.sqlite"
    with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as store:
        store.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, regions BLOB, summary BLOB)"
        )
        known = {key for (key,) in store.execute("SELECT key FROM features")}
        if missing := [drawing for drawing in drawings if _key(drawing) not in known]:
            _encode(missing, backbone, store)
        regions = np.empty((len(drawings), backbone.regions_a_side**2, backbone.region_size), np.float16)
        summary = np.empty((len(drawings), backbone.summary_size), np.float16)
        for row, drawing in enumerate(drawings):
            blobs = store.execute("SELECT regions, summary FROM features WHERE key = ?", [_key(drawing)])
            regions[row].ravel()[:], summary[row] = (np.frombuffer(b, np.float16) for b in blobs.fetchone())
    return Features(regions, summary)


def _encode(drawings: Sequence[Drawing], backbone: Backbone, store: sqlite3.Connection) -> None:
    encoder = int8_encoder(backbone, encoder_graph(backbone))

    def encode(drawing: Drawing) -> tuple[str | bytes, ...]:
        return _key(drawing), *(array.astype(np.float16).tobytes() for array in encoder(drawing()))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for row in tqdm(pool.map(encode, drawings), "Encoding", len(drawings), unit="chip", mininterval=5):
            store.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", row)


def _key(drawing: Drawing) -> str:
    return digest(f"{drawing.func.__name__}{drawing.args}".encode())
