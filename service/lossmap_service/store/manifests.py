"""The checksums of stored files, by which a damaged one is told from a sound one."""

import errno
import json
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from cachetools import LRUCache

from lossmap import CancelledError, LimitError, UnavailableError
from lossmap_service.logs import warn
from lossmap_service.store.disk import checksum_of, make_durable
from lossmap_service.store.folder import Folder

Manifest = dict[str, int]
"""The checksum of each file in a folder, by its name."""

Stamps = dict[str, tuple[int, ...]]
"""What the file system changes whenever a file is written or replaced."""

_COARSEST_CLOCK_NS = 2 * 10**9
_SIGNS_OF_DAMAGE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EIO)
"""Other errors, such as too many open files, say nothing of the files."""


def seal(home: Path, names: Iterable[str] | None = None) -> Manifest:
    """Make the files in a folder durable, or those named. They must not be written again."""
    manifest = _read(home, names)
    for path in (home / name for name in manifest):
        # Or a write within the same tick of the file system's clock would leave the stamp as it is.
        written = path.stat().st_mtime_ns - _COARSEST_CLOCK_NS
        os.utime(path, ns=(written, written))
        make_durable(path)
    make_durable(home)
    return manifest


def _read(home: Path, names: Iterable[str] | None = None) -> Manifest:
    """Hidden files are those of the desktop, which changes them at will."""
    names = names or [path.name for path in home.glob("[!.]*") if path.is_file()]
    return {name: checksum_of(home / name) for name in names}


def _stamps(home: Path, names: Iterable[str]) -> Stamps:
    found = {name: (home / name).stat() for name in names}
    return {name: (at.st_ino, at.st_size, at.st_mtime_ns, at.st_ctime_ns) for name, at in found.items()}


class Manifests:
    """A folder's files are read through at their first use in this process, and again if they are touched."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._verdicts: LRUCache[Path, tuple[Stamps, bool]] = LRUCache(10_000)
        self._lock = threading.Lock()

    def record(self, home: Path, manifest: Manifest) -> None:
        """Of files that have just been sealed. Call it in the transaction that makes their record."""
        row = self._folder.name_of(home), json.dumps(manifest)
        self._folder.query("INSERT OR REPLACE INTO manifests VALUES (?, ?)", *row)
        self._note(home, _stamps(home, manifest), True)

    def get(self, home: Path) -> Manifest | None:
        rows = self._folder.query(
            "SELECT checksums FROM manifests WHERE home = ?", self._folder.name_of(home)
        )
        return json.loads(rows[0][0]) if rows else None

    def is_sound(self, home: Path, is_plausible: Callable[[], bool]) -> bool:
        """Format 1 kept no checksums. Its files get theirs at first use, if they are plausible."""
        try:
            with self._lock:
                stamps, verdict = self._verdicts.get(home, ({}, False))
            if not stamps or stamps != _stamps(home, stamps):
                verdict = self._verify(home, is_plausible)
        except OSError as error:
            if error.errno not in _SIGNS_OF_DAMAGE:
                raise
            verdict = False
        if not verdict:
            warn("stored files are damaged", folder=str(home))
        return verdict

    def _verify(self, home: Path, is_plausible: Callable[[], bool]) -> bool:
        if (manifest := self.get(home)) is None:
            if not _passes(is_plausible):
                return False
            manifest = _read(home)
            row = self._folder.name_of(home), json.dumps(manifest)
            self._folder.change("INSERT OR IGNORE INTO manifests VALUES (?, ?)", *row)
        stamps = _stamps(home, manifest)  # Before reading, so that a write meanwhile is noticed next time.
        return self._note(home, stamps, _read(home, manifest) == manifest)

    def _note(self, home: Path, stamps: Stamps, verdict: bool) -> bool:
        with self._lock:
            self._verdicts[home] = stamps, verdict
        return verdict


def _passes(is_plausible: Callable[[], bool]) -> bool:
    try:
        return is_plausible()
    except (OSError, MemoryError, LimitError, UnavailableError, CancelledError):
        raise
    except Exception:  # Readers of damaged files fail in ways that share no base class.
        return False
