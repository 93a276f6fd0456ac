"""Fetch the open imagery of `labels/` from the repositories that hold it."""

import json
import subprocess  # nosec B404
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from click import ClickException
from PIL import Image

from rs_caption.files import replacing
from rs_caption.progress import track

HOST = "https://github.com/"
INFRARED_AS_ALPHA = "Vozaras/methane-analysis-webapp"


def fetch_imagery(data: Path, images: Iterable[str], commits: Mapping[str, str]) -> None:
    """Only what `data` lacks. `images` are paths in it, and `commits` are by repository."""
    missing = defaultdict(list)
    for image in sorted(set(images)):
        if image.startswith("open/") and not (data / image).exists():
            _, folder, path = image.split("/", 2)
            missing[folder.replace("+", "/", 1)].append((path, data / image))
    for repository, wanted in track(missing.items(), "Fetching imagery", len(missing)):
        with TemporaryDirectory() as clone:
            _git(clone, "clone", "--quiet", "--bare", "--filter=blob:none", HOST + repository, ".")
            for path, target in wanted:
                picture = _newest(clone, commits[repository], path)
                if repository == INFRARED_AS_ALPHA:
                    picture = _png(Image.open(BytesIO(picture)).convert("RGB"))
                target.parent.mkdir(parents=True, exist_ok=True)
                with replacing(target, is_cache=True) as draft:
                    draft.write_bytes(picture)


def _newest(clone: str, commit: str, path: str) -> bytes:
    """As of that commit, though the file may since have been deleted, or a notebook cleared."""
    notebook, is_cell, cell = path.removesuffix(".png").partition(".ipynb.")
    file = f"{notebook}.ipynb" if is_cell else path.replace(".npy.png", ".npy")
    changes = _git(clone, "log", "--format=%H", "--diff-filter=AM", "--no-renames", commit, "--", file)
    for change in changes.decode().split():
        content = _git(clone, "cat-file", "blob", f"{change}:{file}")
        if file.endswith(".npy"):
            return _png(Image.fromarray(np.load(BytesIO(content))[..., :3].astype(np.uint8)))
        if not is_cell:
            return content
        outputs = json.loads(content)["cells"][int(cell)].get("outputs", [])
        if shown := [one["data"]["image/png"] for one in outputs if "image/png" in one.get("data", {})]:
            return b64decode("".join(shown[-1]))
    raise ClickException(f"Commit {commit} has no {path} in its history. Check labels/sources.tsv.")


def _png(image: Image.Image) -> bytes:
    image.save(encoded := BytesIO(), "PNG")
    return encoded.getvalue()


def _git(folder: str, *arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", "-C", folder, *arguments]
    if (done := subprocess.run(command, stdout=subprocess.PIPE, check=False)).returncode:  # nosec B603
        raise ClickException(f"git {' '.join(arguments)} failed. Run the command again to go on from here.")
    return done.stdout
