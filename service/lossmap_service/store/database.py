"""Opening the database: checking it, and bringing it up to date."""

import sqlite3
from contextlib import closing
from pathlib import Path

from lossmap import LossmapError
from lossmap_service.problems import is_corruption
from lossmap_service.store.schema import MIGRATIONS

FORMAT = len(MIGRATIONS)

_SETTINGS = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
"""


def open_database(path: Path, has_files: bool) -> sqlite3.Connection:
    """In the latest format. Each step to it happens wholly or not at all."""
    if (found := _stored_format(path, has_files)) > FORMAT:
        raise LossmapError(
            f"LOSSMAP_DATA_DIR: {path.parent} is in format {found}, and this lossmap reads only up to "
            f"{FORMAT}. Upgrade lossmap, or name another folder."
        )
    database = sqlite3.connect(path, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript(_SETTINGS)
    for number, step in enumerate(MIGRATIONS[found:], found + 1):
        database.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")
    return database


def _stored_format(path: Path, has_files: bool) -> int:
    """0 for a new store. Beside stored files the database is only read, as writing could destroy evidence."""
    if has_files and not (path.exists() and path.stat().st_size):  # SQLite would delete its write-ahead log.
        raise _damaged(path, "empty" if path.exists() else "missing")
    address = f"{path.absolute().as_uri()}?mode={'ro' if has_files else 'rwc'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            is_whole = database.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
            found = database.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        if not is_corruption(error):
            raise
        is_whole = False
    if not is_whole:
        raise _damaged(path, "corrupt")
    if has_files and not found:
        raise _damaged(path, "empty")
    return found


def _damaged(path: Path, state: str) -> LossmapError:
    return LossmapError(
        f"LOSSMAP_DATA_DIR: the database {path} is damaged: it is {state}, so the jobs and uploads in that "
        "folder have no records. Nothing has been deleted. Restore it from a backup, or name another folder."
    )
