"""Builds the engine's own Python environment. Nothing is installed into QGIS's Python."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
from collections.abc import Iterator

from qgis.core import QgsFeedback
from qgis.PyQt.QtCore import QLockFile

from .. import settings
from ..errors import PluginError
from ..text import tr
from . import uv
from .child import Child, Log
from .client import Engine
from .installation import ENGINE_SOURCE, Installation
from .interpreter import qgis_python

# The upper bound keeps uv from fetching a Python so new that it has no wheels yet.
_OTHER_PYTHON = ">=3.11,<3.14"
_CHECK_PYTHON = (
    "import ctypes, sqlite3, ssl, sys; assert sys.version_info >= (3, 11), 'This Python is too old.'; "
    "sqlite3.connect(':memory:').execute('CREATE VIRTUAL TABLE words USING fts5(text)'); "
    "print(sys._base_executable)"
)


class Installer:
    def __init__(self, installation: Installation, feedback: QgsFeedback, log: Log) -> None:
        self._installation = installation
        self._offline = settings.OFFLINE_FOLDER.get()
        self._feedback = feedback
        self._log = log

    def set_up(self) -> Iterator[tuple[float, str]]:
        """Does the work, yielding the share done and the next step's name. It can always be run again."""
        with self._exclusive():
            self._installation.mark_unready()
            yield 0.0, tr("Getting the installer")
            self._get_uv()
            yield 0.1, tr("Making a private Python environment")
            base_python = self._make_environment()
            yield 0.2, tr("Downloading and installing the engine")
            self._install(str(ENGINE_SOURCE))
            yield 0.7, tr("Getting the models and trying them")
            self._copy_offline_models()
            self._try_engine()
            self._installation.mark_ready(base_python)

    def add_gpu_support(self) -> Iterator[tuple[float, str]]:
        with self._exclusive():
            yield 0.05, tr("Downloading PyTorch, which takes up to 3 GB")
            self._get_uv()
            # "auto" picks the build of PyTorch that suits this computer's graphics driver.
            self._install(f"{ENGINE_SOURCE}[torch]", *([] if self._offline else ["--torch-backend=auto"]))
            yield 0.9, tr("Trying the GPU")
            self._try_engine()

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        folder = self._installation.folder
        lock = QLockFile(str(folder / "set-up.lock"))
        lock.setStaleLockTime(0)  # stale only when its process is gone, however long set-up takes
        try:
            self._installation.uv.parent.mkdir(parents=True, exist_ok=True)
            if not lock.tryLock(0):
                raise PluginError(tr("Another QGIS is setting up in {folder}.").format(folder=folder))
            yield
        except OSError as error:
            message = tr("Set-up cannot write to {folder} ({reason}). Choose another folder under Settings.")
            raise PluginError(message.format(folder=folder, reason=error.strerror or error)) from error
        finally:
            lock.unlock()

    def _get_uv(self) -> None:
        executable = self._installation.uv
        if executable.exists():
            return
        wheels = self._offline / "wheels" if self._offline else executable.parent
        if not self._offline:
            self._download_uv()
        wheel = max(wheels.glob(uv.wheel_pattern()), default=None)
        if wheel is None:
            message = tr("{folder} is not an offline folder made for this kind of computer.")
            raise PluginError(message.format(folder=wheels.parent))
        uv.unpack(wheel, executable)

    def _download_uv(self) -> None:
        folder, python = self._installation.uv.parent, qgis_python()
        if python and importlib.util.find_spec("pip"):
            with contextlib.suppress(PluginError):  # some bundled Pythons run only inside QGIS
                self._run(python, "-m", "pip", "download", "--only-binary=:all:", "--dest", folder, "uv")
        if not any(folder.glob(uv.wheel_pattern())):
            uv.download_wheel(folder, self._feedback)

    def _make_environment(self) -> str:
        """Returns the Python that the environment stands on: QGIS's where that works, else another."""
        python = qgis_python()
        if python:
            try:
                return self._make_environment_on(str(python))
            except PluginError:
                self._log(tr("QGIS's Python cannot run the engine, so set-up gets another."))
        return self._make_environment_on(_OTHER_PYTHON)

    def _make_environment_on(self, python: str) -> str:
        if self._installation.environment.exists():
            shutil.rmtree(self._installation.environment)
        self._uv("venv", "--no-project", "--python", python, self._installation.environment)
        return self._run(self._installation.python, "-I", "-c", _CHECK_PYTHON)

    def _install(self, requirement: str, *options: str) -> None:
        if self._offline:
            options += ("--no-index", "--find-links", str(self._offline / "wheels"))
        self._uv("pip", "install", "--python", self._installation.python, *options, requirement)

    def _copy_offline_models(self) -> None:
        if self._offline:
            shutil.copytree(self._offline / "models", self._installation.models, dirs_exist_ok=True)

    def _try_engine(self) -> None:
        with Engine((self._installation.command, self._installation.variables), self._log) as engine:
            device = engine.call("self_test", {}, self._feedback)["device"]
        self._log(tr("The engine works, and runs on: {device}").format(device=device))

    def _uv(self, *arguments: str | os.PathLike[str]) -> None:
        # Without a cache, no second copy of each package stays on the disk.
        offline = ["--offline"] if self._offline else []
        self._run(self._installation.uv, "--no-cache", "--no-progress", *offline, *arguments)

    def _run(self, *command: str | os.PathLike[str]) -> str:
        variables = {
            "UV_PYTHON_INSTALL_DIR": str(self._installation.folder / "python"),
            "UV_SYSTEM_CERTS": "1",  # company proxies sign with a certificate that only the system knows
        }
        child = Child(command, self._log, variables)
        last_line = ""
        for last_line in child.lines(self._feedback.isCanceled):
            self._log(last_line)
        if child.wait() != 0:
            message = tr("Set-up failed: {reason} Check the network or the offline folder, and try again.")
            raise PluginError(message.format(reason=child.last_message.rstrip(".") + "."))
        return last_line
