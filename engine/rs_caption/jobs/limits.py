"""Limits that `--help` states, apart from the code that needs GDAL."""

MAX_TILES = 5_000_000
MAX_WORKERS = 256
