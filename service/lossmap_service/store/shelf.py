"""Uploads of one kind, each stored once under the hash of its content."""

import hashlib
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from starlette.datastructures import UploadFile

from lossmap import NotFoundError
from lossmap.client.resources import Upload
from lossmap.schema.reading import AUTOMATIC, Reading
from lossmap_service.problems import RefusalError
from lossmap_service.store.disk import size_of
from lossmap_service.store.folder import Folder
from lossmap_service.store.manifests import Manifest, Manifests, seal

Stored = TypeVar("Stored", bound=Upload)

Unpack = Callable[[Path, "Arrival", Path], dict[str, Any]]
"""Reads the file of an arrival, writes its stored form into a folder, and gives the fields of its summary."""

_PUT = """
INSERT INTO uploads VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT (kind, id) DO UPDATE SET summary = ?3, bytes = ?4, renewed = ?5
"""
_RENEW = "UPDATE uploads SET renewed = ? WHERE kind = ? AND id = ?"
_NEEDED_BY = """
SELECT id FROM needs JOIN jobs ON id = job WHERE kind = ? AND upload = ? AND status IN ('queued', 'running')
"""


class Arrival:
    """A file as it came in a request."""

    def __init__(self, upload: UploadFile, read: Reading = AUTOMATIC) -> None:
        self._file, self.read = upload.file, read
        self.size = upload.size or 0
        self.name = (upload.filename or "upload").replace("\\", "/").rpartition("/")[2][-200:]
        digest = hashlib.file_digest(self._file, "sha256").hexdigest()  # type: ignore[call-overload]
        self.id = read.table_id(digest)

    def write_into(self, folder: Path) -> Path:
        """The caller's name for it never reaches the file system: the readers go by the content."""
        path = folder / "upload"
        self._file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(self._file, copy, 1 << 20)
        return path


@dataclass
class Shelf(Generic[Stored]):
    folder: Folder
    manifests: Manifests
    kind: str
    model: type[Stored]
    unpack: Unpack
    matches: Callable[[Path, Stored], bool]
    """Whether the stored form in a folder agrees with a summary."""

    def _select(self, field: str, clause: str, *values: Any) -> list[Any]:
        rows = self.folder.query(f"SELECT {field} FROM uploads WHERE kind = ? {clause}", self.kind, *values)
        return [row[0] for row in rows]

    def add(self, arrival: Arrival) -> Stored:
        """Store an upload, unless a sound copy is here already."""
        folder, id = self.folder, arrival.id
        is_known = folder.change(_RENEW, time.time(), self.kind, id)
        if is_known and self.holds(id):
            return self._record(id)
        if not is_known:
            folder.check_room(1)
        with folder.draft() as inbox, folder.draft() as draft:
            fields = self.unpack(arrival.write_into(inbox), arrival, draft)
            manifest, size, now = seal(draft), size_of(draft), time.time()
            summary = self.model(id=id, name=arrival.name, bytes=size, created=now, **fields)
            with folder.lock:
                if self.holds(id):  # It came twice at once.
                    return self._record(id)
                return self._place(draft, manifest, summary)

    def _place(self, draft: Path, manifest: Manifest, summary: Stored) -> Stored:
        """In place of a damaged copy, it keeps that one's name, date and room."""
        home, growth = self._home(summary.id), summary.bytes
        if summary.id in self:
            earlier = self._record(summary.id)
            summary = summary.model_copy(update={"name": earlier.name, "created": earlier.created})
            growth -= earlier.bytes
        if growth > 0:
            self.folder.check_room(growth)
        with self.folder.placing(draft, home) as database:
            record = self.kind, summary.id, summary.model_dump_json(), summary.bytes, time.time()
            database.execute(_PUT, record)
            self.manifests.record(home, manifest)
        return summary

    def __contains__(self, id: str) -> bool:
        """Whether it has a record. Only such an id becomes part of a path."""
        return bool(self._select("1", "AND id = ?", id))

    def holds(self, id: str) -> bool:
        """Whether it has a record, and files that are sound."""
        home = self._home(id)
        return id in self and self.manifests.is_sound(home, lambda: self.matches(home, self._record(id)))

    def _record(self, id: str) -> Stored:
        for text in self._select("summary", "AND id = ?", id):
            return self.model.model_validate_json(text)
        raise self._absent(id)

    def get(self, id: str) -> Stored:
        self.path(id)
        return self._record(id)

    def newest(self, limit: int, offset: int) -> list[Stored]:
        texts = self._select("summary", "ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, offset)
        return [self.model.model_validate_json(text) for text in texts]

    def path(self, id: str) -> Path:
        """Its folder, with sound files."""
        if self.holds(id):
            return self._home(id)
        # It is answered as absent, so that clients send it again.
        cause = f"the server's copy of {self._record(id).name!r} (id {id}) is damaged"
        remedy = f"Upload the same file to /v1/{self.kind}s again, which repairs it."
        raise RefusalError(404, "damaged", f"{self.kind}: {cause}. {remedy}")

    def link(self, id: str, job: str) -> None:
        """Keep it until a job has ended."""
        if id not in self:
            raise self._absent(id)
        self.folder.query("INSERT INTO needs VALUES (?, ?, ?)", job, self.kind, id)

    def delete(self, id: str) -> None:
        with self.folder.lock:
            for job in self.folder.query(_NEEDED_BY, self.kind, id):
                remedy = "Wait for that job to end, or cancel it."
                raise RefusalError(409, "conflict", f"{self.kind}: job {job['id']} still needs it. {remedy}")
            if not self.folder.change("DELETE FROM uploads WHERE kind = ? AND id = ?", self.kind, id):
                raise self._absent(id)
        self.folder.clear(self._home(id))

    def expire(self, before: float) -> None:
        for id in self._select("id", "AND renewed < ?", before):
            with suppress(RefusalError, NotFoundError):
                self.delete(id)

    def _home(self, id: str) -> Path:
        return self.folder.path / f"{self.kind}s" / id

    def _absent(self, id: str) -> NotFoundError:
        return NotFoundError(
            f"{self.kind}: there is none with the id {id[:80]!r}. Upload the file to /v1/{self.kind}s, and "
            "use the id in the reply."
        )
