"""What the engine's process gets from QGIS, and which Python it stands on."""

import os
import subprocess

import pytest
from analyst import caption, preview

from rs_caption_plugin.runtime import child
from rs_caption_plugin.runtime.interpreter import find_python


def variables_of_a_child():
    process = child.Child(["env", "-0"], log=pytest.fail)
    output = "\n".join(process.lines(lambda: False))
    process.wait()
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry)


def test_qgiss_python_proj_and_gdal_do_not_reach_the_engine(dock, scene, monkeypatch):
    names = ["PYTHONHOME", "PYTHONPATH", "PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH"]
    for name in names:
        monkeypatch.setenv(name, "/qgis/own")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "7")
    variables = variables_of_a_child()
    assert not set(names) & set(variables) and variables["GDAL_HTTP_TIMEOUT"] == "7"
    assert caption(dock).startswith("Captioned 6 tiles.")


def test_qgiss_proxy_reaches_a_child(set_proxy):
    set_proxy(
        3128, proxyUser="ann", proxyPassword="p@ss word", noProxyUrls=["http://maps.example/wms"]
    )  # pragma: allowlist secret
    variables = variables_of_a_child()
    assert variables["HTTPS_PROXY"] == variables["https_proxy"] == "http://ann:p%40ss%20word@127.0.0.1:3128"
    assert variables["NO_PROXY"] == "maps.example"


@pytest.mark.parametrize(
    ("executable", "prefix", "python", "others"),
    [
        (
            "OSGeo4W/bin/qgis-ltr-bin.exe",
            "OSGeo4W/apps/Python312",
            "OSGeo4W/apps/Python312/python.exe",
            ["OSGeo4W/bin/python.exe"],
        ),
        ("QGIS.app/Contents/MacOS/QGIS", "builder/stage", "QGIS.app/Contents/MacOS/bin/python3", []),
        (
            "QGIS.app/Contents/MacOS/QGIS",
            "QGIS.app/Contents/Frameworks",
            "QGIS.app/Contents/MacOS/python3.12",
            [],
        ),
        ("usr/bin/qgis.bin", "usr", "usr/bin/python3.12", ["usr/bin/python3"]),
        ("conda/Library/bin/qgis.exe", "conda", "conda/python.exe", []),
        ("sandbox/qgis", "sandbox", None, []),
    ],
    ids=["OSGeo4W", "macOS", "macOS from 3.40", "Linux", "conda on Windows", "none"],
)
def test_python_is_found_where_sys_executable_is_qgis(tmp_path, executable, prefix, python, others):
    for name in filter(None, [executable, python, *others]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_python(tmp_path / executable, tmp_path / prefix, (3, 12)) == (python and tmp_path / python)


def test_no_console_window_opens_on_windows(monkeypatch):
    def start(*_, creationflags, **__):
        raise OSError(0, f"flags {creationflags:#x}")

    monkeypatch.setattr(child, "WINDOWS", True)
    monkeypatch.setattr(subprocess, "Popen", start)
    with pytest.raises(Exception, match="flags 0x8000000"):
        child.Child(["engine"], log=pytest.fail)


def test_the_setting_names_an_existing_engine_and_a_wrong_one_is_explained(
    dock, scene, monkeypatch, tmp_path
):
    engine = os.environ["RS_CAPTION_ENGINE"]
    monkeypatch.delenv("RS_CAPTION_ENGINE")
    setting = dock.settings.existing_engine
    try:
        setting.setFilePath(str(tmp_path / "rs-caption"))
        assert caption(dock).endswith("rs-caption cannot be started: No such file or directory.")
        dock.open(dock.settings)
        setting.lineEdit().setText(f' "{engine}" ')
        dock.open(dock.caption)
        assert preview(dock).startswith("6 tiles")
    finally:
        monkeypatch.undo()
        setting.setFilePath("")
