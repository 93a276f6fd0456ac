"""`scripts/test-plugin` has QGIS run this, so that the tests drive the real application."""

import os
import sys
from pathlib import Path

import pytest
from qgis.core import Qgis

print(f"QGIS {Qgis.version()}", flush=True)
os.chdir(Path(__file__).parent)
sys.exit(pytest.main(sys.argv[1:]))
