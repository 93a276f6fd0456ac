"""How hits look on the map."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsGeometry, QgsRectangle
from qgis.PyQt.QtGui import QColor

from ..search.searchable import Hit
from .overlay import Mark

_VEIL = QColor(0, 0, 20, 130)


def highlight(hits: Sequence[Hit], extent: QgsRectangle) -> list[Mark]:
    """Dims the rest of the layer, and shades the hits from red for the best to yellow."""
    placed = [hit for hit in hits if hit.feature.hasGeometry()]
    if not placed:
        return []
    scores = sorted({hit.score for hit in placed})  # by order, as the best scores crowd together near 1
    marks = []
    for hit in reversed(placed):
        strength = (scores.index(hit.score) + 1) / len(scores)
        green = round(235 * (1 - strength))
        fill = QColor(255, green, 0, round(10 + 50 * strength))
        marks.append(Mark(hit.feature.geometry(), QColor(255, green, 0), 2, fill))
    ground = QgsGeometry.unaryUnion([mark.shape.makeValid() for mark in marks])
    rest = QgsGeometry.fromRect(extent).difference(ground)
    return [Mark(rest, QColor(0, 0, 0, 0), 0, _VEIL), *marks] if ground.area() > 0 < rest.area() else marks
