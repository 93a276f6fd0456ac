"""Small widgets that several panels use."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from ..runtime.warm_engine import Caller
from ..text import tr

_PATIENCE_MS = 100


def plain_label(text: str = "") -> QLabel:
    """Its text may quote captions and file names, so it is never taken as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)  # a long path must not widen the dock
    label.setSizePolicy(policy)
    return label


def shrinkable(box: QComboBox) -> QComboBox:
    """A long layer name must not widen the dock."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def narrow(button: QPushButton) -> QPushButton:
    """As wide as its text, so that several fit in a row."""
    button.setFixedWidth(button.fontMetrics().horizontalAdvance(f"MM{button.text()}"))
    return button


def main_button(text: str) -> QPushButton:
    button = QPushButton(text)
    font = button.font()
    font.setBold(True)
    button.setFont(font)
    button.setMinimumHeight(round(button.sizeHint().height() * 1.4))
    return button


def row(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


class Progress(QWidget):
    """A bar and its Cancel button."""

    def __init__(self) -> None:
        super().__init__()
        self._bar = QProgressBar()
        self.cancel = QPushButton(tr("Cancel"))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._bar)
        layout.addWidget(self.cancel)
        self.hide()

    def show_share(self, share: float | None) -> None:
        """None while it is unknown."""
        self._bar.setMaximum(0 if share is None else 100)
        self._bar.setValue(round(100 * (share or 0)))
        self.show()


class Waiting(Progress):
    """Shows while one of the callers has waited more than a moment."""

    def __init__(self, *callers: Caller) -> None:
        super().__init__()
        self._callers = callers
        self._patience = QTimer(self)
        self._patience.setSingleShot(True)
        self._patience.timeout.connect(lambda: self.show_share(None))
        for caller in callers:
            caller.waiting_changed.connect(self._follow)

    def _follow(self) -> None:
        if not any(caller.is_waiting for caller in self._callers):
            self._patience.stop()
            self.hide()
        elif not self._patience.isActive():
            self._patience.start(_PATIENCE_MS)
