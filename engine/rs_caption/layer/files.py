"""Writing whole files safely, and keeping two jobs off one output."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from rs_caption.errors import OutputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. `path` then becomes that file whole, or stays as it was."""
    draft = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        for leftover in (draft, Path(f"{draft}-journal")):
            leftover.unlink(missing_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file)
        draft.replace(path)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def for_pyogrio(path: Path) -> Iterator[Path]:
    """pyogrio reads a path as a URL, and so cuts it at `!` or `;`. It gets a link to such a file."""
    from pyogrio.util import vsi_path

    path = path.absolute()
    if vsi_path(path) == str(path):
        yield path
        return
    with TemporaryDirectory() as folder:
        link = Path(folder, f"link{path.suffix}")
        link.symlink_to(path)
        yield link


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Name a file, such as {path / 'captions.gpkg'}.")
    if not path.parent.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only. Make it writable, or name another output.")


@contextmanager
def sole_job(path: Path) -> Iterator[None]:
    """The system releases the lock when its process dies, so a killed job never blocks the next."""
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=1)
    try:
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another job is writing {path}. Wait for it, or name another output.") from error
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and filelock then deletes it
            Path(lock.lock_file).unlink()
        lock.release()


def _unwritable(path: Path, error: OSError) -> OutputError:
    reason = error.strerror or error
    return OutputError(f"Cannot write {path}: {reason}. Check the folder's free space and permissions.")
