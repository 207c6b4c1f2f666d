"""The data folder: its lock, its format, its database and its quota.

Files are written in a scratch folder, made durable, and renamed into place before their record is
committed. A record therefore never names files that are half written. A folder is removed only where the
database says that it was discarded, never because the database does not know it.
"""

import os
import re
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from lossmap import LimitError, LossmapError
from lossmap_service.logs import warn
from lossmap_service.store.database import open_database
from lossmap_service.store.disk import make_durable, size_of
from lossmap_service.store.schema import RECORDED_HOMES, SHELVES, USED_BYTES

_RESERVE_BYTES = 4 << 20
_ID = re.compile("[0-9a-f]{24,64}")


class Folder:
    def __init__(self, path: Path, quota: int) -> None:
        self.path = path
        self.scratch = path / ".lossmap-scratch"
        self._reserve = self.scratch / "reserve"
        self._quota = quota
        self.lock = threading.RLock()
        self._owner = filelock.FileLock(path / "lossmap.lock", thread_local=False)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with ExitStack() as on_failure:
                on_failure.enter_context(self._owner.acquire(blocking=False))
                self._database = open_database(path / "lossmap.sqlite", has_files=bool(self._homes()))
                self._strays = self._clean_up()
                on_failure.pop_all()
        except filelock.Timeout:
            raise LossmapError(
                f"LOSSMAP_DATA_DIR: another server is using {path}. Stop it, or give this one its own folder."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise LossmapError(
                f"LOSSMAP_DATA_DIR: {path} cannot be used ({error}). Name a folder that lossmap may write."
            ) from None

    def _homes(self) -> list[Path]:
        found = (home for shelf in SHELVES for home in self.path.glob(f"{shelf}/*"))
        return [home for home in found if _ID.fullmatch(home.name)]

    def _clean_up(self) -> dict[Path, int]:
        """Finish what the last process was removing. Gives the size of each folder that has no record."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)
        for (name,) in self.query("SELECT home FROM discarded"):
            self.clear(self.path / name)
        self.keep_reserve()
        recorded = {self.path / name for (name,) in self.query(RECORDED_HOMES)}
        strays = {home: size_of(home) for home in self._homes() if home not in recorded}
        for home, size in strays.items():
            warn("the database has no record of a folder, which is kept", folder=str(home), bytes=size)
        return strays

    def close(self) -> None:
        with self.lock:
            self._database.close()
        self._owner.release()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything inside happens, or nothing, with no other thread in between."""
        with self.lock, self._database:
            yield self._database

    def query(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        """Run one statement. One that changes anything belongs in a `transaction`."""
        with self.lock:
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
        with self.lock:
            strays = sum(size for home, size in self._strays.items() if home.exists())
            return int(self.query(USED_BYTES)[0][0]) + strays

    def check_room(self, size: int) -> None:
        if (used := self.used()) + size > self._quota:
            raise LimitError(
                f"storage: {size:,} bytes on top of the {used:,} stored are over the limit of "
                f"{self._quota:,} (LOSSMAP_MAX_STORAGE_BYTES). Delete some jobs or uploads."
            )

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder, which is removed afterwards unless `placing` has taken it."""
        path = self.scratch / secrets.token_hex(8)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def name_of(self, home: Path) -> str:
        """How records name a folder, so that the data folder can be moved."""
        return home.relative_to(self.path).as_posix()

    @contextmanager
    def placing(self, draft: Path, home: Path) -> Iterator[sqlite3.Connection]:
        """Put a draft in place of whatever is there. It stays only if the transaction inside is committed."""
        with self.lock:
            self.change("INSERT OR IGNORE INTO discarded VALUES (?, 0)", self.name_of(home))
            try:
                self._strays.pop(home, None)
                home.parent.mkdir(exist_ok=True)
                shutil.rmtree(home, ignore_errors=True)
                draft.rename(home)
                make_durable(home.parent)
                with self.transaction() as database:
                    yield database
                    database.execute("DELETE FROM discarded WHERE home = ?", (self.name_of(home),))
            finally:
                self.clear(home)

    def clear(self, home: Path) -> None:
        """Remove a folder if it is listed as discarded. Until it is gone, it counts as used."""
        name, trash = self.name_of(home), home
        with self.lock:
            if not self.query("SELECT 1 FROM discarded WHERE home = ?", name):
                return
            with suppress(OSError):  # The same upload may arrive again while the files are being removed.
                trash = home.rename(self.scratch / secrets.token_hex(8))
        shutil.rmtree(trash, ignore_errors=True)
        if not home.exists():
            self.change("DELETE FROM discarded WHERE home = ?", name)
        self.keep_reserve()
