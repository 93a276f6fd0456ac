"""Builds the engine's own Python environment. Nothing is installed into QGIS's Python."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator

from qgis.core import QgsFeedback

from ..errors import PluginError
from ..text import tr
from . import pytorch
from .child import Log
from .installation import ENGINE_SOURCE, Installation
from .interpreter import qgis_python
from .tools import Tools

# The upper bound keeps uv from fetching a Python so new that it has no wheels yet.
_OTHER_PYTHON = ">=3.11,<3.14"
_CHECK_PYTHON = (
    "import ctypes, sqlite3, ssl, sys; assert sys.version_info >= (3, 11), 'This Python is too old.'; "
    "print(sys._base_executable)"
)


class Installer:
    def __init__(self, installation: Installation, feedback: QgsFeedback, log: Log) -> None:
        self._installation, self._log = installation, log
        self._tools = Tools(installation, feedback, log)
        self._offline = self._tools.offline
        self.device = ""
        """What the engine runs on, once it was tried."""

    def set_up(self) -> Iterator[tuple[float, str]]:
        """Does the work, yielding the share done and the next step's name. It can always be run again."""
        with self._tools.exclusive():
            yield 0.0, tr("Getting the installer")
            self._tools.get_uv()
            yield 0.1, tr("Making a private Python environment")
            self._installation.mark_unready()
            base_python = self._make_environment()
            yield from self._install_engine(base_python)

    def update(self) -> Iterator[tuple[float, str]]:
        """Replaces the engine alone, so that its libraries, and PyTorch, are not downloaded again."""
        with self._tools.exclusive():
            yield 0.0, tr("Getting the installer")
            self._tools.get_uv()
            try:
                base_python = self._check_environment()
            except PluginError:  # the log has the reason
                base_python = self._make_environment()
            yield from self._install_engine(base_python)

    def add_learning(self) -> Iterator[tuple[float, str]]:
        with self._tools.exclusive():
            yield 0.05, tr("Installing PyTorch, about {size} MB").format(size=pytorch.CPU_DOWNLOAD_MB)
            self._install_extra("learn", *([] if self._offline else pytorch.CPU_BUILD))
            yield from self._try_pytorch()

    def add_gpu_support(self) -> Iterator[tuple[float, str]]:
        with self._tools.exclusive():
            yield 0.05, tr("Installing PyTorch, which takes up to 3 GB")
            self._install_extra("torch", *pytorch.REPLACE, *([] if self._offline else pytorch.GPU_BUILD))
            yield from self._try_pytorch()

    def _install_engine(self, base_python: str) -> Iterator[tuple[float, str]]:
        yield 0.2, tr("Installing the engine")
        extras = "[learn]" if self._installation.can_learn else ""
        self._tools.install("--reinstall-package=rs-caption", f"{ENGINE_SOURCE}{extras}")
        yield 0.7, tr("Getting the models and trying them")
        if self._offline:
            shutil.copytree(self._offline.models, self._installation.models, dirs_exist_ok=True)
        self.device = self._tools.ask_engine("self_test")["device"]
        self._installation.mark_ready(base_python)

    def _install_extra(self, extra: str, *options: str) -> None:
        """The engine itself is left alone, so it still captions if this fails or is cancelled."""
        if self._offline:
            self._offline.require_extra(extra)
        self._tools.install(*options, "--requirements", ENGINE_SOURCE / "pyproject.toml", "--extra", extra)

    def _try_pytorch(self) -> Iterator[tuple[float, str]]:
        yield 0.9, tr("Trying PyTorch")
        try:
            self._tools.ask_engine("try_learning")
        except PluginError:
            # Left there, a broken one would pass for installed at the next try.
            self._installation.mark_learning(False)
            self._tools.uv("pip", "uninstall", "--python", self._installation.python, "torch")
            raise
        self.device = self._tools.ask_engine("warm_up")["device"]
        self._installation.mark_learning(True)

    def _make_environment(self) -> str:
        """Returns the Python that it stands on: QGIS's, another of this computer's, or a standalone one."""
        wanted = self._offline.python_version if self._offline else _OTHER_PYTHON
        fits_wheels = not self._offline or wanted == "{}.{}".format(*sys.version_info)
        own = qgis_python() if fits_wheels else None
        for choice in ([str(own)] if own else [], [wanted, "--no-python-downloads"]):
            with contextlib.suppress(PluginError):  # the log has the reason
                if choice:
                    return self._make_environment_on(*choice)
        self._log(tr("No Python on this computer can run the engine, so set-up gets a standalone one."))
        return self._make_environment_on(wanted, "--managed-python")

    def _make_environment_on(self, python: str, *options: str) -> str:
        if self._installation.environment.exists():
            shutil.rmtree(self._installation.environment)
        self._tools.uv("venv", "--no-project", "--python", python, *options, self._installation.environment)
        return self._check_environment()

    def _check_environment(self) -> str:
        return self._tools.run(self._installation.python, "-I", "-X", "utf8", "-c", _CHECK_PYTHON)
