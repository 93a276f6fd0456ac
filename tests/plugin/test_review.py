import pytest
from analyst import (
    caption,
    captions_layer,
    click,
    correct,
    file_of,
    inspect,
    labels,
    look_at,
    rows,
    search,
    search_result,
    wait_until,
)
from qgis.core import QgsExpressionContextUtils, QgsProject, QgsRenderContext, QgsVectorLayer, edit
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QDockWidget, QInputDialog, QScrollArea
from qgis.utils import iface
from scenes import box, place

KEY = Qt.Key


@pytest.fixture
def layer(dock, scene):
    caption(dock)
    dock.open(dock.inspect)
    return captions_layer()


def settle(dock):
    return wait_until(lambda: "…" not in dock.inspect.status.text() and dock.inspect.status.text())


def corrections(layer):
    return {name: row["correction"] for name, row in rows(file_of(layer)).items() if row["correction"]}


def press(dock, key, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.keyClick(dock.inspect.card.correction, key, modifier)


def is_in_the_middle(tile):
    return iface.mapCanvas().extent().center().distance(tile.geometry().centroid().asPoint()) < 1


def test_the_least_sure_captions_are_reviewed_by_keyboard_without_the_imagery(dock, scene, layer):
    QgsProject.instance().removeMapLayer(scene)
    with edit(layer):
        for fid, confidence in enumerate((0.9, 0.2, 0.05, 0.1, 0, 0.5), 1):
            layer.changeAttributeValue(fid, layer.fields().indexOf("confidence"), confidence)
        layer.changeAttributeValue(3, layer.fields().indexOf("correction"), "Checked.")
    first, second, checked = (layer.getFeature(fid) for fid in (5, 4, 3))
    dock.inspect.review_unsure.trigger()
    settle(dock)
    card = dock.inspect.card
    assert dock.inspect.review.place.text() == "Tile 1 of 5" and is_in_the_middle(first)
    assert " ".join(card.sentence.words) == first["caption"]

    QTest.keyClicks(card.correction, "A barn.")
    press(dock, KEY.Key_Return)
    assert is_in_the_middle(second) and card.correction.text() == ""
    wait_until(dock.inspect.undo.isEnabled)
    assert corrections(layer) == {first["tile_id"]: "A barn.", checked["tile_id"]: "Checked."}
    assert not card.lead.isVisible()
    press(dock, KEY.Key_Up)
    assert card.lead.isVisible() and card.lead.text() == "✎ A barn."
    assert card.lead.y() < card.sentence.y()

    press(dock, KEY.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert settle(dock) == "Undone for 1 tile."
    assert corrections(layer) == {checked["tile_id"]: "Checked."} and card.correction.text() == ""
    for _ in range(4):
        press(dock, KEY.Key_Down)
    QTest.keyClicks(card.correction, "The last.")
    press(dock, KEY.Key_Return)
    settle(dock)
    assert not dock.inspect.review.isVisible()
    assert corrections(layer)[layer.getFeature(1)["tile_id"]] == "The last."


def test_one_correction_goes_to_the_selected_tiles_and_undo_spares_later_work(dock, layer, monkeypatch):
    field, name = layer.fields().indexOf("correction"), lambda fid: layer.getFeature(fid)["tile_id"]
    with edit(layer):
        layer.changeAttributeValue(1, field, "Mine.")
    click(dock.inspect.correct_selected)
    assert settle(dock).startswith("Select tiles")
    layer.selectByIds([1, 2, 3])
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: (" It's a zeppelin. ", True))
    click(dock.inspect.correct_selected)
    layer.selectByIds([4])  # while it is saved
    assert settle(dock).endswith("Tiles: 3.")
    assert corrections(layer) == dict.fromkeys(map(name, (1, 2, 3)), "It's a zeppelin.")

    hits = search(dock, '"a zeppelin"')
    dock.open(dock.inspect)
    dock.inspect.review_hits.trigger()
    assert dock.inspect.review.place.text() == "Tile 1 of 3" and is_in_the_middle(hits[0].feature)

    with edit(layer):
        layer.changeAttributeValue(3, field, "Later.")
    click(dock.inspect.undo)
    assert settle(dock).startswith("Undone for 2 tiles. What was changed")
    assert corrections(layer) == {name(1): "Mine.", name(3): "Later."}
    assert not dock.inspect.undo.isEnabled()
    dock.open(dock.search)
    assert "It's a zeppelin." not in [hit.text for hit in search_result(dock)]


def test_a_corrected_tile_is_labelled_so_and_labels_keep_to_the_foot(dock, layer):
    inspect(dock, *place(0.5, 0.5))
    correct(dock, "A barn.")
    look_at(*box(0, 0, 1, 1))
    wait_until(lambda: "✎ A barn." in labels())
    placed = iface.mapCanvas().labelingResults().labelsWithinRect(iface.mapCanvas().extent())
    (label,) = (label.labelRect for label in placed if "barn" in label.labelText)
    assert place(0, 1)[1] < label.yMinimum() < label.yMaximum() < place(0, 0.85)[1]


def test_a_click_shows_the_saved_caption_where_the_model_now_says_another(dock, layer):
    tile = layer.getFeature(1)
    with edit(layer):
        layer.changeAttributeValue(1, layer.fields().indexOf("caption"), "As an earlier model put it.")
    assert inspect(dock, *tile.geometry().centroid().asPoint()).endswith(tile["caption"])
    assert " ".join(dock.inspect.card.sentence.words) == "As an earlier model put it."


def legend_entries(layer):
    """The label that each tile is drawn under."""
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    context.expressionContext().appendScope(QgsExpressionContextUtils.layerScope(layer))
    labels = {one.symbol().symbolLayers()[-1].color().name(): one.label() for one in renderer.categories()}
    renderer.startRender(context, layer.fields())
    entries = []
    for tile in layer.getFeatures():
        context.expressionContext().setFeature(tile)
        entries.append(labels[renderer.symbolForFeature(tile, context).symbolLayers()[-1].color().name()])
    renderer.stopRender(context)
    return entries


def test_the_legend_lists_the_groups_in_use_and_corrected_tiles_stand_out(layer):
    used = set(legend_entries(layer))
    for shown in (layer, QgsVectorLayer(layer.source())):
        assert {one.label() for one in shown.renderer().categories()} == used | {"other", "corrected"}
    assert used - {"other"}
    with edit(layer):
        layer.changeAttributeValue(1, layer.fields().indexOf("correction"), "A barn.")
        layer.changeAttributeValue(2, layer.fields().indexOf("tags"), None)
    assert legend_entries(layer)[:2] == ["corrected", "other"]


def test_every_step_fits_a_small_laptops_screen(dock, layer):
    iface.mainWindow().resize(1366, 690)  # 768, less the title bar and the task bar
    for other in iface.mainWindow().findChildren(QDockWidget):  # earlier tests open the results viewer
        if other is not dock and iface.mainWindow().dockWidgetArea(
            other
        ) == iface.mainWindow().dockWidgetArea(dock):
            other.hide()

    def hidden(panel):
        dock.open(panel)
        QTest.qWait(100)
        view = dock.tabs.currentWidget()
        assert isinstance(view, QScrollArea)
        buttons = [button for button in panel.findChildren(QAbstractButton) if button.isVisible()]
        corners = {b: b.mapTo(view, QPoint(b.width() - 1, b.height() - 1)) for b in buttons}
        return [button.text() for button, corner in corners.items() if not view.rect().contains(corner)]

    search(dock, "grass")
    dock.search.slider.moved.emit(0)
    assert search_result(dock)
    assert not hidden(dock.search) and dock.search.list.height() > 150
    assert not hidden(dock.caption)
    inspect(dock, *place(0.5, 0.5))
    correct(dock, "A barn with a red roof stands between two ploughed fields, beside a long farm track.")
    assert not hidden(dock.inspect)
    dock.inspect.review_unsure.trigger()
    settle(dock)
    assert not hidden(dock.inspect) and iface.mainWindow().height() == 690
