"""PyTorch, which set-up leaves out: only learning and GPUs need it."""

from __future__ import annotations

import sys

from ..errors import PluginError
from ..text import tr
from .installation import existing_engine, own_installation

# PyPI's build for Linux brings 3 GB of CUDA with it. Those for Windows and macOS bring none.
CPU_BUILD = ["--torch-backend=cpu"] if sys.platform == "linux" else []
GPU_BUILD = ["--torch-backend=auto"]
"""The one that suits this computer's graphics driver."""
# A build for the CPU meets the requirement, and would otherwise stay.
REPLACE = ["--reinstall-package=torch", "--reinstall-package=torchvision"]
CPU_DOWNLOAD_MB = {"win32": 160, "darwin": 110}.get(sys.platform, 220)


def learning_is_missing() -> bool:
    """An engine that the user installed speaks for itself, when it is asked to learn."""
    own = own_installation()
    return existing_engine() is None and own.is_ready and not own.can_learn


def learning_needs() -> str:
    text = tr("Learning needs PyTorch, a one-time download of about {size} MB. It needs no GPU.")
    return text.format(size=CPU_DOWNLOAD_MB)


def require_learning() -> None:
    if learning_is_missing():
        advice = tr('Press "Add learning" on the Settings tab of the RS Caption panel.')
        raise PluginError(f"{learning_needs()} {advice}")
