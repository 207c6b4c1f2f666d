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
from lossmap_service.problems import ConflictError
from lossmap_service.store.folder import Folder, seal

Summary = TypeVar("Summary", bound=Upload)

Unpack = Callable[[Path, "Arrival", Path], dict[str, Any]]
"""Reads the file of an arrival, writes its stored form into a folder, and gives the fields of its summary."""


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
class Shelf(Generic[Summary]):
    folder: Folder
    kind: str
    model: type[Summary]
    unpack: Unpack

    def _select(self, field: str, clause: str, *values: Any) -> list[Any]:
        rows = self.folder.query(f"SELECT {field} FROM uploads WHERE kind = ? {clause}", self.kind, *values)
        return [row[0] for row in rows]

    def add(self, arrival: Arrival) -> Summary:
        folder, key = self.folder, (self.kind, arrival.id)
        if folder.change("UPDATE uploads SET renewed = ? WHERE kind = ? AND id = ?", time.time(), *key):
            return self.get(arrival.id)
        folder.check_room(1)
        with folder.draft() as inbox, folder.draft() as draft:
            fields = self.unpack(arrival.write_into(inbox), arrival, draft)
            size, now = seal(draft), time.time()
            summary = self.model(id=arrival.id, name=arrival.name, bytes=size, created=now, **fields)
            with folder.transaction() as database:
                if arrival.id in self:
                    return self.get(arrival.id)
                folder.check_room(size)
                folder.place(draft, self._home(arrival.id))
                record = (*key, summary.model_dump_json(), size, now)
                database.execute("INSERT INTO uploads VALUES (?, ?, ?, ?, ?)", record)
        return summary

    def __contains__(self, id: str) -> bool:
        return bool(self._select("1", "AND id = ?", id))

    def get(self, id: str) -> Summary:
        for text in self._select("summary", "AND id = ?", id):
            return self.model.model_validate_json(text)
        raise self._absent(id)

    def newest(self, limit: int, offset: int) -> list[Summary]:
        texts = self._select("summary", "ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, offset)
        return [self.model.model_validate_json(text) for text in texts]

    def path(self, id: str) -> Path:
        """Its folder. Only an id that has a record becomes part of a path."""
        if id not in self:
            raise self._absent(id)
        return self._home(id)

    def delete(self, id: str) -> None:
        with self.folder.transaction():
            home = self.path(id)
            users = "SELECT id FROM jobs WHERE status IN ('queued', 'running') AND instr(request, ?)"
            for job in self.folder.query(users, id):
                raise ConflictError(
                    f"{self.kind}: job {job['id']} still needs it. Wait for that job to end, or cancel it."
                )
            self.folder.change("DELETE FROM uploads WHERE kind = ? AND id = ?", self.kind, id)
            trash = self.folder.displace(home)
        shutil.rmtree(trash, ignore_errors=True)
        self.folder.keep_reserve()

    def expire(self, before: float) -> None:
        for id in self._select("id", "AND renewed < ?", before):
            with suppress(ConflictError, NotFoundError):
                self.delete(id)

    def _home(self, id: str) -> Path:
        return self.folder.path / f"{self.kind}s" / id

    def _absent(self, id: str) -> NotFoundError:
        return NotFoundError(
            f"{self.kind}: there is none with the id {id[:80]!r}. Upload the file to /v1/{self.kind}s, and "
            "use the id in the reply."
        )
