"""Where disposable files live."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A folder whose contents can always be made again; `RS_CAPTION_CACHE` moves them all."""
    folder = Path(os.environ.get("RS_CAPTION_CACHE") or user_cache_path("rs-caption", appauthor=False)) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
