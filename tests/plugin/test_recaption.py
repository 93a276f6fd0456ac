"""The algorithm "Caption again with another model"."""

import shutil

import pytest
from analyst import (
    add_raster,
    caption,
    captions_layer,
    command_line,
    file_of,
    look_at,
    preview,
    qgis_process,
    rows,
    said,
    type_corrections,
)
from osgeo import gdal
from qgis import processing
from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsProject
from scenes import add_parcels, box, write_scene


def recaption(layer, model, feedback=None):
    values = {"INPUT": [layer], "MODEL": str(model)}
    return processing.run("rscaption:recaption", values, feedback=feedback).get("CAPTIONED")


def test_just_the_layers_tiles_get_new_captions_and_all_edits_stay(dock, scene, own_model, tmp_path):
    look_at(*box(0.8, 0.4, 1.2, 0.6))
    caption(dock)
    layer = captions_layer()
    path, before = file_of(layer), said(file_of(layer))
    type_corrections(layer, "Saved.", 2)
    assert layer.commitChanges()
    type_corrections(layer, "Not saved yet.", 1)

    assert recaption(layer, own_model) == 2

    command_line("caption", scene.source(), "-o", tmp_path / "own.gpkg", "--model", own_model)
    expected = {tile_id: said(tmp_path / "own.gpkg")[tile_id] for tile_id in before}
    assert {tile["caption"] for tile in layer.getFeatures()} == {text for text, *_ in expected.values()}
    assert layer.commitChanges()
    assert said(path) == expected != before
    assert sorted(row["correction"] for row in rows(path).values()) == ["Not saved yet.", "Saved."]
    look_at(*box(-0.5, -0.5, 3.5, 2.5))
    assert preview(dock).startswith("4 tiles")


def test_a_mosaic_keeps_its_grid_and_reading_and_is_left_alone_without_a_sheet(own_model, tmp_path):
    whole, path = str(write_scene(tmp_path / "whole.tif", 3, 1)), tmp_path / "sheets.gpkg"
    sheets = [tmp_path / "west.tif", tmp_path / "east.tif"]
    for sheet, left in zip(sheets, (0, 336)):
        gdal.Translate(str(sheet), whole, srcWin=[left, 0, 336, 224])
    job = ["caption", *sheets, "--mosaic", "--bands", "3,2,1", "--overlap", "0.25", "-o"]
    command_line(*job, path)
    command_line(*job, tmp_path / "own.gpkg", "--model", own_model)
    before = rows(path)

    moved = sheets[1].rename(tmp_path / "east.away")
    with pytest.raises(QgsProcessingException, match=r"east\.tif: It was not found"):
        recaption(str(path), own_model)
    assert rows(path) == before

    (tmp_path / "moved").mkdir()
    add_raster(moved.rename(tmp_path / "moved" / "east.tif"))
    assert recaption(str(path), own_model) == len(before)
    assert said(path) == said(tmp_path / "own.gpkg")


def test_a_cancelled_run_goes_on_where_it_stopped(own_model, tmp_path):
    rasters = [write_scene(tmp_path / f"{seed}.tif", 1, 1, (seed, 0), seed) for seed in range(3)]
    path, feedback = tmp_path / "three.gpkg", QgsProcessingFeedback()
    command_line("caption", *rasters, "-o", path)
    before = said(path)
    feedback.progressChanged.connect(lambda percent: percent and feedback.cancel())
    recaption(str(path), own_model, feedback)
    left = sum(before[tile_id] == now for tile_id, now in said(path).items())
    assert 0 < left < 3
    assert recaption(str(path), own_model) == left


def test_qgis_process_takes_several_layers(own_model, tmp_path):
    north = tmp_path / "north.gpkg"
    command_line("caption", write_scene(tmp_path / "ortho.tif", 1, 1), "-o", north)
    south = shutil.copy(north, tmp_path / "south.gpkg")
    assert qgis_process("recaption", f"INPUT={north}", f"INPUT={south}", f"MODEL={own_model}") == {
        "CAPTIONED": 2
    }


def test_a_web_map_is_drawn_again(serve_map, own_model, tmp_path):
    web_map = serve_map(write_scene(tmp_path / "served.tif", 4, 4)).add_layer()
    values = {"INPUT": web_map, "AREA": add_parcels(lot=box(1.9, 1.9, 2.1, 2.1))}
    path = processing.run("rscaption:caption_raster", {**values, "OUTPUT": str(tmp_path / "web.gpkg")})[
        "OUTPUT"
    ]
    expected = {**values, "MODEL": str(own_model), "OUTPUT": str(tmp_path / "own.gpkg")}
    processing.run("rscaption:caption_raster", expected)

    assert recaption(path, own_model)
    assert rows(path) == rows(tmp_path / "own.gpkg")

    QgsProject.instance().removeMapLayer(web_map)
    with pytest.raises(QgsProcessingException, match="Add it to the map"):
        recaption(path, "")


def test_own_polygons_get_new_captions_and_keep_their_shapes_and_edits(own_model, tmp_path):
    rasters = [write_scene(tmp_path / f"{seed}.tif", 1, 1, (seed, 0), seed) for seed in range(2)]
    parcels = add_parcels(west=box(0.1, 0.1, 0.9, 0.9), east=box(1.1, 0.2, 1.7, 0.8))
    lots, path = str(tmp_path / "lots.gpkg"), tmp_path / "captions.gpkg"
    processing.run("native:savefeatures", {"INPUT": parcels, "OUTPUT": lots})
    job = ["caption", *rasters, "--polygons", lots, "-o"]
    command_line(*job, path)
    command_line(*job, tmp_path / "own.gpkg", "--model", own_model)
    edit = "UPDATE captions SET name = 'sold', correction = 'A barn.' WHERE name = 'west'"
    gdal.OpenEx(str(path), gdal.OF_UPDATE).ExecuteSQL(edit)

    def users_part():
        return {key: (row["name"], row["correction"], row["shape"]) for key, row in rows(path).items()}

    before, captions_before = users_part(), said(path)
    assert recaption(str(path), own_model) == 2
    assert said(path) == said(tmp_path / "own.gpkg") != captions_before
    command_line(*job, path, "--model", own_model)  # finds it done, so "sold" is not undone
    assert users_part() == before and "sold" in [name for name, *_ in before.values()]


def test_other_layers_are_refused(own_model):
    parcels = add_parcels(lot=box(0.1, 0.1, 0.9, 0.9))
    with pytest.raises(QgsProcessingException, match='"parcels" is not a caption layer'):
        recaption(parcels, own_model)
