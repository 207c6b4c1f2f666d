"""Getting a request to a server together with its data, in few round trips and few bytes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import orjson

from lossmap.arguments import Attached
from lossmap.client.payloads import Payload, data_payload, weights_payload
from lossmap.client.resources import Dataset
from lossmap.client.session import Errands, RefusedError, Reply, Session
from lossmap.schema.request import DataSource
from lossmap_kernels.errors import InputError

_ALWAYS_ATTACH = 16 << 10
"""Bytes that cost less to send again than to ask about."""
_NEVER_STORE = 1 << 20
"""A table up to this size goes along with the request, so that one-off tables leave nothing on the server."""


def send_once(session: Session, route: str, payload: Payload) -> Errands[Reply]:
    """Upload a file unless the server has it, and give the server's summary of it."""
    try:
        return (yield from session.call("GET", f"{route}/{payload.id}"))
    except RefusedError as refusal:
        if refusal.problem.status != 404:
            raise
    form = {name: orjson.dumps(value) for name, value in _read_field(payload).items()}
    with (yield payload.open) as file:
        return (yield from session.call("POST", route, data=form, files={"file": (payload.name, file)}))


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

    def post(self, session: Session, route: str, headers: Mapping[str, str] = {}) -> Errands[Reply]:
        """Name the files in the hope that the server has them, and supply them only if it has not."""
        table = self.table
        try:
            return (yield from self._post(session, route, _ALWAYS_ATTACH, headers))
        except RefusedError as refusal:
            if refusal.problem.status != 404 or not (self.checkpoints or table):
                raise
        for tensors in self.checkpoints.values():
            yield from send_once(session, "/v1/checkpoints", (yield partial(weights_payload, tensors)))
        if table and table.size > _NEVER_STORE:
            yield from send_once(session, "/v1/datasets", table)
        return (yield from self._post(session, route, _NEVER_STORE, headers))

    def _post(self, session: Session, route: str, attach: int, headers: Mapping[str, str]) -> Errands[Reply]:
        table = self.table
        if table and table.size <= attach:
            with table.open() as file:
                text = orjson.dumps(self.fields | _read_field(table))
                files = {"request": (None, text), "file": (table.name, file.read())}
            return session.call("POST", route, files=files, headers=headers)
        text = orjson.dumps({**self.fields, "dataset": table.id} if table else self.fields)
        headers = {"Content-Type": "application/json", **headers}
        return session.call("POST", route, content=text, headers=headers)
