import subprocess
import sys

import pytest

from rs_caption.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_heavy_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "rs_caption", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: rs-caption" in result.stdout and "click" in imported
    assert not imported & {"numpy", "onnxruntime", "PIL", "rasterio", "shapely", "torch"}
