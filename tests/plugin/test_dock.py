import os
import signal
import time

import pytest
from analyst import (
    LEFT,
    RIGHT,
    add_raster,
    caption,
    captions_layer,
    child_processes,
    click,
    click_map,
    command_line,
    file_of,
    labels,
    look_at,
    marks,
    messages,
    pixel_of,
    preview,
    rows,
    wait_until,
)
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsProject
from qgis.PyQt.QtCore import QStandardPaths
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface
from scenes import add_parcels, box, place, write_scene

from rs_caption_plugin.gui import area_picker, imagery_picker


def test_one_button_previews_then_captions_as_the_command_line_does(dock, scene, tmp_path):
    assert preview(dock).startswith("6 tiles of 112 m to caption, in about")
    (grid,) = marks()
    assert grid.asGeometry().constGet().numGeometries() == 6
    assert grid.asGeometry().area() == pytest.approx(scene.extent().area(), rel=1e-3)

    assert caption(dock).startswith("Captioned 6 tiles.")

    layer = captions_layer()
    assert file_of(layer) == tmp_path / "ortho captions.gpkg"
    assert (layer.featureCount(), layer.renderer().type()) == (6, "categorizedSymbol")
    assert layer.extent().area() == pytest.approx(scene.extent().area(), rel=1e-3)
    look_at(*box(0, 0, 2, 2))
    assert wait_until(labels) <= {tile["caption"] for tile in layer.getFeatures()}
    command_line("caption", scene.source(), "-o", tmp_path / "own.gpkg")
    assert rows(file_of(layer)) == rows(tmp_path / "own.gpkg")


def test_panning_adds_only_new_tiles_also_after_the_project_is_first_saved(dock, scene, tmp_path):
    QgsProject.instance().setFileName("")
    look_at(*box(0.4, 0.4, 0.6, 0.6))
    assert caption(dock).startswith("Captioned 1 tile.")
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    assert str(file_of(captions_layer())) == f"{documents}/RS Caption/ortho captions.gpkg"
    assert "captioned already" in caption(dock)

    QgsProject.instance().write(str(tmp_path / "saved.qgz"))
    look_at(*box(0.8, 0.4, 1.2, 0.6))
    assert preview(dock).startswith("1 tile of")
    assert caption(dock).startswith("Captioned 1 tile. Done earlier: 1 tile.")
    assert captions_layer().featureCount() == 2


def test_an_extent_is_cut_to_the_layer_and_one_that_misses_it_gets_a_message(dock, scene):
    QgsProject.instance().setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    look_at(-400, -200, 400, 200)
    assert preview(dock).startswith("6 tiles")
    look_at(-1000, -100, -122.998, 100)  # wide and flat, so that QGIS keeps its east edge
    assert preview(dock).startswith("4 tiles")
    look_at(10, 50, 11, 51)
    assert preview(dock).startswith("The area misses")
    assert caption(dock).startswith("The area misses")
    assert not marks()


def test_an_area_can_be_drawn_or_selected_or_the_whole_layer(dock, scene):
    kind, tool_before = dock.caption.form.area.kind, iface.mapCanvas().mapTool()
    kind.setCurrentIndex(area_picker.DRAWN)
    assert preview(dock).startswith("Drag a rectangle")
    for corner in (place(0.2, 0.2), place(1.5, 0.2), place(0.2, 1.5)):
        click_map(*corner)
    click_map(*place(1, 1), RIGHT)
    assert preview(dock).startswith("3 tiles")
    assert iface.mapCanvas().mapTool() is tool_before

    click(dock.caption.form.area.draw)
    QTest.mousePress(iface.mapCanvas().viewport(), LEFT, pos=pixel_of(*place(1.5, 0.5)))
    QTest.mouseRelease(iface.mapCanvas().viewport(), LEFT, pos=pixel_of(*place(2.5, 1.5)))
    assert preview(dock).startswith("4 tiles")

    parcels = add_parcels(one=box(0.1, 0.1, 0.9, 0.9), two=box(1.1, 1.1, 2.9, 1.9))
    kind.setCurrentIndex(area_picker.SELECTED)
    assert preview(dock).startswith("Select features")
    parcels.selectByExpression("name = 'two'")
    assert preview(dock).startswith("2 tiles")

    look_at(*box(10, 10, 11, 11))
    kind.setCurrentIndex(area_picker.WHOLE)
    assert preview(dock).startswith("6 tiles")


def test_sheets_and_their_folder_get_one_grid_across_the_seam(dock, tmp_path):
    whole = str(write_scene(tmp_path / "whole.tif", 3, 1))
    (tmp_path / "sheets").mkdir()
    for name, left in (("west", 0), ("east", 336)):
        gdal.Translate(str(tmp_path / f"sheets/{name}.tif"), whole, srcWin=[left, 0, 336, 224])
        add_raster(tmp_path / f"sheets/{name}.tif")
    form = dock.caption.form
    form.area.kind.setCurrentIndex(area_picker.WHOLE)
    form.imagery.kind.setCurrentIndex(imagery_picker.SHEETS)
    assert caption(dock).startswith("Captioned 3 tiles.")
    assert {round(tile.geometry().area() / 112**2, 2) for tile in captions_layer().getFeatures()} == {1}

    form.imagery.kind.setCurrentIndex(imagery_picker.FOLDER)
    form.imagery.folder.setFilePath(str(tmp_path / "sheets"))
    assert preview(dock).startswith("3 tiles")


def test_other_imagery_of_the_same_name_and_other_tiles_get_their_own_file(dock, scene, tmp_path):
    look_at(*box(0.4, 0.4, 0.6, 0.6))
    caption(dock)
    add_raster(write_scene(tmp_path / "last year" / "ortho.tif", seed=1))
    assert preview(dock).startswith("1 tile")
    assert dock.caption.form.job().output.name == "ortho captions (2).gpkg"
    dock.caption.form.advanced.resolution.setValue(1)
    assert preview(dock).startswith("1 tile of 224 m")
    assert dock.caption.form.job().output.name == "ortho captions 1 m.gpkg"


def test_refusals_name_the_docks_own_controls_and_touch_nothing(dock, scene, tmp_path):
    form = dock.caption.form
    form.advanced.bands.setText("1,2")
    assert caption(dock).startswith('"Bands" (under Advanced) takes three')
    form.advanced.bands.setText("")
    (tmp_path / "notes.gpkg").write_text("mine")
    form.output.lineEdit().setText(" notes ")
    assert caption(dock).endswith("notes.gpkg exists and is not a GeoPackage. Name another file.")
    assert (tmp_path / "notes.gpkg").read_text() == "mine"


def start_long_run(dock):
    """Returns the job's process id, once its first new tiles are on the map."""
    preview(dock)
    before = child_processes()
    saved = max(
        [layer.featureCount() for layer in QgsProject.instance().mapLayersByName("strip captions")] or [0]
    )
    click(dock.caption.button)
    wait_until(lambda: QgsProject.instance().mapLayersByName("strip captions"))
    wait_until(lambda: captions_layer().featureCount() > saved)
    assert dock.caption.is_busy
    (pid,) = set(child_processes()) - set(before)
    return pid


def test_tiles_appear_as_they_finish_and_survive_cancel_and_the_engines_death(dock, tmp_path):
    add_raster(write_scene(tmp_path / "strip.tif", 4, 60))
    dock.caption.form.area.kind.setCurrentIndex(area_picker.WHOLE)
    pid = start_long_run(dock)
    start = time.monotonic()
    click(dock.caption.progress.cancel)
    wait_until(lambda: not dock.caption.is_busy)
    assert time.monotonic() - start < 2
    assert pid not in child_processes()
    kept = rows(file_of(captions_layer()))
    assert 0 < len(kept) == captions_layer().featureCount() < 240
    assert preview(dock).startswith(f"{240 - len(kept)} tiles")

    os.kill(start_long_run(dock), signal.SIGKILL)
    wait_until(lambda: not dock.caption.is_busy)
    assert messages()[-1].startswith("The engine was killed, perhaps for lack of memory. The finished tiles")
    later = rows(file_of(captions_layer()))
    assert len(later) > len(kept) and all(later[tile_id] == row for tile_id, row in kept.items())
