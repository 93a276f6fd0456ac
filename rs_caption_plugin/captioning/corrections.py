"""Saved tiles: what they say, which deserve a check, and changes to their corrections."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsFeature, QgsFeatureRequest, QgsFeedback, QgsVectorLayerFeatureSource

from ..runtime.client import Engine, Message
from .layers import text_of

IS_CORRECTED = """coalesce(trim("correction"), '') != ''"""
_MOST_REVIEWED = 1000


@dataclass(frozen=True)
class Change:
    """Corrections by tile id, as they were and as they are now. Empty text is no correction."""

    file: Path
    before: dict[str, str]
    after: dict[str, str]

    def undo(self, engine: Engine, feedback: QgsFeedback) -> int:
        """Returns how many tiles it put back. One that was corrected again meanwhile stays as it is."""
        arguments = {"layer": str(self.file), "texts": self.before, "only_from": self.after}
        return len(engine.call("corrections.correct_rows", arguments, feedback, None, math.inf)["earlier"])


def correct_rows(
    file: Path, tile_ids: Iterable[str], text: str, engine: Engine, feedback: QgsFeedback
) -> Change:
    texts = dict.fromkeys(tile_ids, text)
    reply = engine.call(
        "corrections.correct_rows", {"layer": str(file), "texts": texts}, feedback, None, math.inf
    )
    return Change(file, reply["earlier"], texts)


def as_saved(row: QgsFeature) -> Message:
    """In the form in which the engine describes a clicked tile."""
    confidence = text_of(row, "confidence")
    return {
        **{name: text_of(row, name).strip() for name in ("tile_id", "caption", "correction")},
        "confidence": float(confidence or 0),
        "tags": [tag for tag in text_of(row, "tags").split("; ") if tag],
        "alternatives": [text for text in text_of(row, "alternatives").split(" | ") if text],
        "attention": [],
        "is_saved": True,
    }


def least_sure(rows: QgsVectorLayerFeatureSource, feedback: QgsFeedback) -> list[int]:
    """The ids of features that nobody has corrected, the lowest confidence first."""
    request = QgsFeatureRequest().setFilterExpression(f'NOT ({IS_CORRECTED}) AND "confidence" IS NOT NULL')
    request.setFlags(QgsFeatureRequest.Flag.NoGeometry)
    found = itertools.takewhile(lambda _: not feedback.isCanceled(), rows.getFeatures(request))
    ranked = heapq.nsmallest(_MOST_REVIEWED, ((row["confidence"], row.id()) for row in found))
    return [fid for _, fid in ranked]
