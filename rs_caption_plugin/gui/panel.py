"""A tab of the dock."""

from __future__ import annotations

from qgis.PyQt.QtWidgets import QWidget


class Panel(QWidget):
    """Only the tab in view draws on the map or holds its tool."""

    is_active = False

    def set_active(self, active: bool) -> None:
        if active != self.is_active:
            self.is_active = active
            self.update_map()

    def update_map(self) -> None:
        """Shows or removes what the panel has on the map, as `is_active` says."""

    def shut_down(self) -> None:
        self.set_active(False)
