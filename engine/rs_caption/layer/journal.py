"""When a layer may be in SQLite's WAL mode.

A job killed in WAL mode leaves a file that any program opens. Killed within a commit in the plain mode,
it leaves one that must be opened once for writing.
"""

import re
from contextlib import suppress
from pathlib import Path

import psutil

_LOCAL_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"),
    *("apfs", "hfs", "ntfs", "refs", "exfat"),
}
_MAY_BE_QGIS = re.compile("qgis|py", re.IGNORECASE)  # asking every process is slow on Windows


def journal_for_a_job(path: Path) -> str | None:
    """None leaves the mode as it is. Call it before connecting."""
    path = path.resolve()
    if not _is_on_local_disk(path):
        return "DELETE"  # WAL needs memory shared between all readers, which a network share cannot give
    return None if _is_open_in_qgis(path) else "WAL"


def _is_on_local_disk(path: Path) -> bool:
    disks = [disk for disk in psutil.disk_partitions(all=True) if path.is_relative_to(disk.mountpoint)]
    disk = max(reversed(disks), key=lambda disk: len(disk.mountpoint), default=None)
    return disk is not None and disk.fstype.lower() in _LOCAL_FILE_SYSTEMS and "remote" not in disk.opts


def _is_open_in_qgis(path: Path) -> bool:
    """QGIS reads a plain file without locks, and cannot go on reading once the mode changes."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _MAY_BE_QGIS.search(process.name()) and any(
                Path(f.path) == path for f in process.open_files()
            ):
                return True
    return False
