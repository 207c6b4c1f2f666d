"""The data folder: its lock, its format, its database and its quota.

Files are written in a scratch folder, made durable, and renamed into place before their record is
committed. A record therefore never names files that are missing or half written.
"""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from lossmap import LimitError, LossmapError

FORMAT = 1

_RESERVE_BYTES = 4 << 20

_SCHEMA = f"""
BEGIN;
CREATE TABLE uploads (
    kind TEXT NOT NULL, id TEXT NOT NULL, summary TEXT NOT NULL, bytes INTEGER NOT NULL,
    renewed REAL NOT NULL, PRIMARY KEY (kind, id)
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, status TEXT NOT NULL, request TEXT NOT NULL, estimate TEXT NOT NULL,
    backend TEXT NOT NULL, workers INTEGER, idempotency_key TEXT UNIQUE, fingerprint TEXT,
    bytes INTEGER NOT NULL, progress REAL NOT NULL DEFAULT 0, error TEXT,
    attempts INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0, tidy INTEGER NOT NULL DEFAULT 0,
    created REAL NOT NULL, started REAL, finished REAL
);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE TABLE tiles (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, stage TEXT NOT NULL, number INTEGER NOT NULL,
    summary TEXT NOT NULL, PRIMARY KEY (job, stage, number)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Folder:
    def __init__(self, path: Path, quota: int) -> None:
        self.path = path
        self.scratch = path / ".lossmap-scratch"
        self._reserve = self.scratch / "reserve"
        self._quota = quota
        self._lock = threading.RLock()
        self._owner = filelock.FileLock(path / "lossmap.lock", thread_local=False)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._owner.acquire(blocking=False)
            self._database = _connect(path / "lossmap.sqlite")
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
            self.keep_reserve()
        except filelock.Timeout:
            raise LossmapError(
                f"LOSSMAP_DATA_DIR: another server is using {path}. Stop it, or give this one its own folder."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise LossmapError(
                f"LOSSMAP_DATA_DIR: {path} cannot be used ({error}). Name a folder that lossmap may write."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._database.close()
        self._owner.release()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything inside happens, or nothing, with no other thread in between."""
        with self._lock, self._database:
            yield self._database

    def query(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

    def change(self, statement: str, *values: Any) -> int:
        """Commit one statement, and give the number of records that it changed."""
        with suppress(sqlite3.OperationalError), self.transaction() as database:
            return database.execute(statement, values).rowcount
        self._reserve.unlink(missing_ok=True)
        with self.transaction() as database:
            return database.execute(statement, values).rowcount

    def keep_reserve(self) -> None:
        """Hold some room for `change` to give up: on a full disk, even deleting must first write a record."""
        with suppress(OSError):
            if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE_BYTES:
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # Zeros might be compressed away.

    def used(self) -> int:
        """Bytes that are stored, or promised to jobs."""
        totals = "SELECT (SELECT total(bytes) FROM uploads) + (SELECT total(bytes) FROM jobs)"
        return int(self.query(totals)[0][0])

    def check_room(self, size: int) -> None:
        if (used := self.used()) + size > self._quota:
            raise LimitError(
                f"storage: {size:,} bytes on top of the {used:,} stored are over the limit of "
                f"{self._quota:,} (LOSSMAP_MAX_STORAGE_BYTES). Delete some jobs or uploads."
            )

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder, which is removed afterwards unless it has been put in `place`."""
        path = self.scratch / secrets.token_hex(8)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def place(self, draft: Path, home: Path) -> None:
        home.parent.mkdir(exist_ok=True)
        shutil.rmtree(home, ignore_errors=True)  # Left by a process that died before it made the record.
        draft.rename(home)
        make_durable(home.parent)

    def displace(self, home: Path) -> Path:
        """Take a folder away at once, for the caller to remove outside any transaction."""
        trash = self.scratch / secrets.token_hex(8)
        with suppress(OSError):
            return home.rename(trash)
        return home


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    database.row_factory = sqlite3.Row
    found = database.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        database.close()
        raise LossmapError(
            f"LOSSMAP_DATA_DIR: {path.parent} is in format {found}, and this lossmap reads only up to "
            f"{FORMAT}. Upgrade lossmap, or name another folder."
        )
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")
    if found == 0:
        database.executescript(_SCHEMA)
    return database


def make_durable(path: Path) -> None:
    """Wait until a file's bytes, or the names in a folder, are on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def seal(folder: Path) -> int:
    """Make everything in a folder durable, and give its size."""
    for path in (*folder.rglob("*"), folder):
        make_durable(path)
    return size_of(folder)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
