"""The training imagery comes from real git repositories, which stand in for GitHub's."""

import json
import re
import shutil
import subprocess
from base64 import b64encode
from io import BytesIO

import numpy as np
import pytest
from click import ClickException
from PIL import Image

from recipes import imagery
from recipes.labels import read_commits, read_crops

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

REPOSITORY = "owner/name"


@pytest.fixture
def commit(tmp_path, monkeypatch):
    monkeypatch.setattr(imagery, "HOST", (tmp_path / "host").as_uri() + "/")

    def commit(files, repository=REPOSITORY):
        (folder := tmp_path / "host" / repository).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).unlink() if content is None else (folder / name).write_bytes(content)
        git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in ("init", "config uploadpack.allowFilter true", "add --all", "commit -m change"):
            subprocess.run([*git, *command.split()], check=True, capture_output=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    return commit


@pytest.fixture
def fetched(tmp_path):
    def fetched(path, commit, repository=REPOSITORY):
        image = f"open/{repository.replace('/', '+')}/{path}"
        imagery.fetch_imagery(tmp_path / "data", [image], {repository: commit})
        return tmp_path / "data" / image

    return fetched


def notebook(*pictures):
    outputs = [{"text": "done"}, *({"data": {"image/png": b64encode(one).decode()}} for one in pictures)]
    return json.dumps({"cells": [{"cell_type": "markdown"}, {"outputs": outputs}]}).encode()


def test_a_file_is_its_last_version_as_of_the_commit_and_is_fetched_once(commit, fetched):
    commit({"a [1].jpg": b"first", "gone.jpg": b"kept"})
    pinned = commit({"a [1].jpg": b"second", "gone.jpg": None})
    later = commit({"a [1].jpg": b"third"})
    assert fetched("gone.jpg", pinned).read_bytes() == b"kept"
    assert fetched("a [1].jpg", pinned).read_bytes() == b"second"
    assert fetched("a [1].jpg", later).read_bytes() == b"second"


def test_a_cell_gives_its_last_picture_though_the_notebook_was_cleared(commit, fetched):
    commit({"maps.ipynb": notebook(b"one", b"two")})
    assert fetched("maps.ipynb.1.png", commit({"maps.ipynb": notebook()})).read_bytes() == b"two"


def test_a_fourth_band_is_dropped(commit, fetched):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 4), np.uint8)
    np.save(array := BytesIO(), pixels.astype(np.float32))
    Image.fromarray(pixels).save(picture := BytesIO(), "PNG")
    owner = imagery.INFRARED_AS_ALPHA
    for path in (
        fetched("chip.npy.png", commit({"chip.npy": array.getvalue()})),
        fetched("chip.png", commit({"chip.png": picture.getvalue()}, owner), owner),
    ):
        np.testing.assert_array_equal(Image.open(path), pixels[..., :3])


def test_a_missing_picture_or_repository_is_named(commit, fetched):
    pinned = commit({"a.jpg": b"a"})
    with pytest.raises(ClickException, match=r"has no b\.jpg"):
        fetched("b.jpg", pinned)
    with pytest.raises(ClickException, match="owner/gone"):
        fetched("a.jpg", pinned, "owner/gone")


def test_every_open_crop_has_a_commit(tmp_path):
    commits = read_commits()
    assert all(re.fullmatch("[0-9a-f]{7,40}", commit) for commit in commits.values())
    paths = [one.crop.image.split("/") for one in read_crops(tmp_path)]
    assert {path[1].replace("+", "/", 1) for path in paths if path[0] == "open"} == set(commits)
