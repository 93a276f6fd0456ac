"""Rules that keep one code base working from QGIS 3.22 to 4, checked against the bindings themselves."""

import ast
import enum
import re
from pathlib import Path

from qgis import core, gui
from qgis.PyQt import QtCore, QtGui, QtNetwork, QtWidgets, QtXml

FOLDER = Path(__file__).resolve().parents[2] / "rs_caption_plugin"
CLASSES = {
    name: kind
    for module in (core, gui, QtCore, QtGui, QtNetwork, QtWidgets, QtXml)
    for name, kind in vars(module).items()
}
SHOWS_TEXT = re.compile(
    r"set(Text|ToolTip|PlaceholderText|Suffix|Prefix)|Q(Label|PushButton|CheckBox)|PluginError|plain_label|main_button"
)


def nodes(kind, source=None):
    sources = (
        {"sample": source} if source else {path: path.read_text("utf-8") for path in FOLDER.rglob("*.py")}
    )
    for name, text in sources.items():
        tree = ast.parse(text, feature_version=(3, 9))
        yield from ((f"{name}:{node.lineno}", node) for node in ast.walk(tree) if isinstance(node, kind))


def unscoped_enums(source=None):
    found = []
    for where, node in nodes(ast.Attribute, source):
        if isinstance(node.value, ast.Name) and node.value.id in CLASSES:
            value = getattr(CLASSES[node.value.id], node.attr, None)
            if isinstance(value, enum.Enum) or (isinstance(value, int) and type(value) is not int):
                found.append(where)
    return found


def test_enums_are_scoped():
    assert len(unscoped_enums("Qt.LeftButton, Qgis.Info, Qt.MouseButton.LeftButton")) == 2
    assert not unscoped_enums()


def test_it_imports_qt_through_qgis_and_never_the_engine():
    modules = [alias.name for _, node in nodes(ast.Import) for alias in node.names]
    modules += [node.module for _, node in nodes(ast.ImportFrom) if not node.level]
    assert not {module.partition(".")[0] for module in modules} & {
        "PyQt5",
        "PyQt6",
        "sip",
        "rs_caption",
        "numpy",
    }


def test_it_never_writes_to_the_standard_streams():
    assert not [where for where, node in nodes(ast.Name) if node.id in ("print", "logging", "warnings")]
    assert not [where for where, node in nodes(ast.Attribute) if ast.unparse(node).startswith("sys.std")]


def test_shown_strings_go_through_tr():
    calls = [(where, node) for where, node in nodes(ast.Call) if node.args]
    shown = [
        (where, node.args[0])
        for where, node in calls
        if SHOWS_TEXT.fullmatch(ast.unparse(node.func).split(".")[-1])
    ]
    assert len(shown) > 30
    assert not [where for where, text in shown if isinstance(text, ast.Constant) and text.value]
