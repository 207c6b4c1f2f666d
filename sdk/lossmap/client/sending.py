"""Getting a request to a server together with its data, in few round trips and few bytes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from lossmap.arguments import Attached
from lossmap.client.payloads import Payload, data_payload, weights_payload
from lossmap.client.resources import Dataset
from lossmap.client.session import Reply, Session
from lossmap.schema.request import DataSource
from lossmap_kernels.errors import InputError, NotFoundError

_ALWAYS_ATTACH = 16 << 10
"""Bytes that cost less to send again than to ask about."""
_NEVER_STORE = 1 << 20
"""A table up to this size goes along with the request, so that one-off tables leave nothing on the server."""


async def send_once(session: Session, route: str, payload: Payload) -> Reply:
    """Upload a file unless the server has it, and give the server's summary of it."""
    with suppress(NotFoundError):
        return await session.call("GET", f"{route}/{payload.id}")
    form = {name: orjson.dumps(value) for name, value in _read_field(payload).items()}
    with await session.offload(payload.open) as file:
        return await session.call("POST", route, data=form, files={"file": (payload.name, file)})


def _read_field(payload: Payload) -> dict[str, Any]:
    """The options go wherever the file's bytes do. Its id has them in it."""
    options = payload.read.model_dump(exclude_defaults=True)
    return {"read": options} if options else {}


class Envelope:
    """A request, and the files that it names by id."""

    def __init__(self, data: Any, request: DataSource, checkpoints: Attached) -> None:
        if data is not None and request.dataset is not None:
            raise InputError("data: the request has both data and 'dataset'. Give one of them.")
        self.fields, self.checkpoints = request.model_dump(mode="json", exclude_unset=True), checkpoints
        self.data = data
        self.table = None if isinstance(data, Dataset | None) else data_payload(data)
        if isinstance(data, Dataset):
            self.fields["dataset"] = data.id

    async def post(self, session: Session, route: str, headers: Mapping[str, str] = {}) -> Reply:
        """Name the files in the hope that the server has them, and supply them only if it has not."""
        try:
            return await self._post(session, route, _ALWAYS_ATTACH, headers)
        except NotFoundError:
            if not (self.checkpoints or self.table):
                raise
        for tensors in self.checkpoints.values():
            await send_once(session, "/v1/checkpoints", await session.offload(weights_payload, tensors))
        if self.table and self.table.size > _NEVER_STORE:
            await send_once(session, "/v1/datasets", self.table)
        return await self._post(session, route, _NEVER_STORE, headers)

    async def _post(self, session: Session, route: str, attach: int, headers: Mapping[str, str]) -> Reply:
        table = self.table
        if table and table.size <= attach:
            with table.open() as file:
                text = orjson.dumps(self.fields | _read_field(table))
                files = {"request": (None, text), "file": (table.name, file.read())}
            return await session.call("POST", route, files=files, headers=headers)
        text = orjson.dumps({**self.fields, "dataset": table.id} if table else self.fields)
        headers = {"Content-Type": "application/json", **headers}
        return await session.call("POST", route, content=text, headers=headers)
