"""A disposable table on disk, which several training runs may fill at once."""

import sqlite3
from pathlib import Path

_WAIT_S = 600


def open_store(path: Path, table: str) -> sqlite3.Connection:
    """`table` is a name with its columns. Each row is committed as it comes, so a kill loses none."""
    store = sqlite3.connect(path, _WAIT_S, isolation_level=None, check_same_thread=False)
    store.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    store.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    return store
