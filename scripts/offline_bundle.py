#!/usr/bin/env python3
"""Gathers what the QGIS plugin's set-up would download, into a folder for a computer with no network.

Run it on any computer that has one, after `pip install . uv`.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote
from urllib.request import urlretrieve

from rs_caption.errors import RsCaptionError
from rs_caption.model.hub import PRETRAINED, fetch

ROOT = Path(__file__).resolve().parents[1]
_MANYLINUX = [*(f"manylinux_2_{glibc}" for glibc in range(17, 29)), "manylinux2014"]
# Each platform as uv's resolver, pip and uv's standalone Pythons name it.
PLATFORMS = {
    "windows": ("x86_64-pc-windows-msvc", ["win_amd64"], "windows-x86_64-none"),
    "macos": ("aarch64-apple-darwin", ["macosx_14_0_arm64"], "macos-aarch64-none"),
    "macos-intel": ("x86_64-apple-darwin", ["macosx_14_0_x86_64"], "macos-x86_64-none"),
    "linux": ("x86_64-manylinux_2_28", [f"{tag}_x86_64" for tag in _MANYLINUX], "linux-x86_64-gnu"),
    "linux-arm": ("aarch64-manylinux_2_28", [f"{tag}_aarch64" for tag in _MANYLINUX], "linux-aarch64-gnu"),
}


def run(*arguments: str | Path, stdin: str = "") -> str:
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def gather_wheels(folder: Path, platform: str, python: str, extras: list[str]) -> None:
    """uv chooses them, as pip would judge each package's conditions by this computer."""
    target, tags, _ = PLATFORMS[platform]
    builders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["build-system"]["requires"]
    # This very uv, since each release knows its own list of standalone Pythons.
    tools = "\n".join([*builders, f"uv=={version('uv')}"])
    pinned = folder / "requirements.txt"
    options = ["--python-platform", target, "--python-version", python, "--only-binary=:all:", "--no-header"]
    options += [f"--extra={extra}" for extra in extras]
    spares_cuda = platform.startswith("linux") and extras == ["learn"]  # PyPI's build for Linux brings it
    if spares_cuda:
        options.append("--torch-backend=cpu")
    pinned.write_text(run("uv", "pip", "compile", "-q", *options, ROOT / "pyproject.toml", "-", stdin=tools))
    options = [f"--python-version={python}", "--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]
    if spares_cuda:
        options.append("--extra-index-url=https://download.pytorch.org/whl/cpu")
    run("pip", "download", "--no-deps", *options, "--requirement", pinned, "--dest", folder / "wheels")


def gather_models(folder: Path) -> None:
    (folder / "models").mkdir(exist_ok=True)
    for file in PRETRAINED:
        shutil.copyfile(fetch(file), folder / "models" / file.local_name)


def gather_python(folder: Path, platform: str, python: str) -> None:
    """Laid out as a mirror of uv's downloads. Set-up's uv checks the file's hash."""
    key = f"cpython-{python}-{PLATFORMS[platform][2]}"
    everything = ["--only-downloads", "--all-platforms", "--all-arches", "--output-format=json"]
    url = json.loads(run("uv", "python", "list", key, *everything))[0]["url"]
    release, name = unquote(url).split("/")[-2:]
    (folder / "python" / release).mkdir(parents=True, exist_ok=True)
    urlretrieve(url, folder / "python" / release / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS, help="that of the computer with no network")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to fill")
    parser.add_argument("--python", choices=[f"3.{minor}" for minor in range(11, 15)], default="3.12")
    parser.add_argument("--no-python", action="store_true", help="QGIS there has that Python, so bring none")
    parser.add_argument("--gpu", action="store_true", help="add PyTorch for a GPU, and for learning")
    parser.add_argument("--learning", action="store_true", help="add PyTorch for learning alone")
    given = parser.parse_args()
    extras = ["learn", "torch"] if given.gpu else ["learn"] if given.learning else []
    try:
        given.output.mkdir(parents=True, exist_ok=True)
        (given.output / "bundle.json").unlink(missing_ok=True)
        gather_wheels(given.output, given.platform, given.python, extras)
        gather_models(given.output)
        if not given.no_python:
            gather_python(given.output, given.platform, given.python)
        # Last, so that set-up refuses a half-filled folder.
        bundle = {"format_version": 1, "python": given.python, "extras": extras}
        (given.output / "bundle.json").write_text(json.dumps(bundle))
    except subprocess.CalledProcessError:
        sys.exit("The wheels could not be gathered; the lines above say why.")
    except (OSError, RsCaptionError) as error:
        sys.exit(f"The folder is not complete: {error}")
    print(f"Copy {given.output} to the other computer, and choose it under Settings, Offline folder.")


if __name__ == "__main__":
    main()
