import subprocess
import sys

import pytest

from rs_caption.usage import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_heavy_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "rs_caption", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: rs-caption" in result.stdout and ("click" in imported) == bool(command)
    assert not imported & {"numpy", "onnxruntime", "PIL", "rasterio", "shapely", "torch"}


def test_with_no_command_the_commands_are_listed():
    result = subprocess.run([sys.executable, "-m", "rs_caption"], capture_output=True, text=True)
    assert result.returncode == 2 and all(f"\n  {name} " in result.stderr for name in COMMANDS)
