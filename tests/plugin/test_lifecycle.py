import sys

import qgis.utils
from analyst import add_raster, child_processes, click, inspect, look_at, marks, wait_until
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtWidgets import QApplication, QDockWidget
from qgis.utils import iface
from scenes import box, place, write_scene

from rs_caption_plugin.gui import area_picker

NAME = "rs_caption_plugin"


def traces():
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    window = iface.mainWindow()
    return {
        "docks": sum(dock.windowTitle() == "RS Caption" for dock in window.findChildren(QDockWidget)),
        "buttons": sum(action.text() == "RS Caption" for action in iface.pluginToolBar().actions()),
        "menus": sum(action.text() == "RS Caption" for action in iface.rasterMenu().actions()),
        "providers": int(QgsApplication.processingRegistry().providerById("rscaption") is not None),
    }


def test_unloading_in_mid_job_leaves_nothing_behind_and_it_loads_again(dock, tmp_path):
    add_raster(write_scene(tmp_path / "strip.tif", 2, 100))
    look_at(*box(-1, -1, 3, 3))
    dock.caption.form.area.kind.setCurrentIndex(area_picker.WHOLE)
    click(dock.caption.button)
    wait_until(lambda: " of 200 tiles" in dock.caption.status.text())
    own_tool = iface.mapCanvas().mapTool()
    inspect(dock, *place(0.5, 0.5))
    assert len(child_processes()) == 2 and marks()
    assert set(traces().values()) == {1}

    assert qgis.utils.unloadPlugin(NAME)

    assert not child_processes() and not marks()
    assert set(traces().values()) == {0}
    assert iface.mapCanvas().mapTool() is own_tool
    assert not [name for name in sys.modules if name.partition(".")[0] in (NAME, "rs_caption")]
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    look_at(*box(0, 0, 1, 1))  # a signal that still reached the plugin would raise
    add_raster(write_scene(tmp_path / "other.tif", 1, 1))

    assert qgis.utils.loadPlugin(NAME) and qgis.utils.startPlugin(NAME)
    assert set(traces().values()) == {1}
    assert inspect(qgis.utils.plugins[NAME].dock, *place(0.5, 0.5)).startswith("Point at a word")


def test_closing_the_dock_clears_the_map(dock, scene):
    own_tool = iface.mapCanvas().mapTool()
    inspect(dock, *place(0.5, 0.5))
    dock.close()
    assert not marks() and iface.mapCanvas().mapTool() is own_tool


def test_it_works_without_standard_streams(dock, scene, monkeypatch):
    """QGIS has none on Windows."""
    with monkeypatch.context() as windows:
        for stream in ("stdin", "stdout", "stderr"):
            windows.setattr(sys, stream, None)
        dock.settings.changed.emit()  # starts a new engine
        answer = inspect(dock, *place(0.5, 0.5))
    assert answer.startswith("Point at a word")
