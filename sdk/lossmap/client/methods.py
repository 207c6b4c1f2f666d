"""What each of the client's methods does."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from lossmap.arguments import take_arguments
from lossmap.client.payloads import Weights, data_payload, weights_payload
from lossmap.client.resources import Checkpoint, Dataset, Info, Job, Upload
from lossmap.client.sending import Envelope, send_once
from lossmap.client.session import Errands, RefusedError, Reply, Session
from lossmap.landscape import Landscape, load
from lossmap.progress import progress_bar
from lossmap.schema.reply import Estimate
from lossmap.schema.request import PredictionRequest
from lossmap.tables.sources import with_reading
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import CancelledError, LossmapError, NotFoundError, UnavailableError

Resource = TypeVar("Resource", bound=BaseModel)

_NPZ = {"Accept": "application/x-npz"}
_PAGE = 1000


def landscape(session: Session, /, data: Any = None, model: Any = None, **fields: Any) -> Errands[Landscape]:
    """Compute a landscape on the server, from the arguments of `lossmap.compute`.

    `data` may also be an uploaded `Dataset`. Long work runs as a job, which Ctrl-C cancels.
    """
    envelope: Envelope = yield partial(_pack, data, model, fields)
    try:
        reply = yield from envelope.post(session, "/v1/landscapes", _NPZ)
    except RefusedError as refusal:
        if refusal.problem.code != "too_slow":
            raise
        land = yield from _by_job(session, envelope)
    else:
        land = yield partial(load, reply.body)
    land._data = None if isinstance(data, Dataset) else envelope.data
    return land


def _by_job(session: Session, envelope: Envelope) -> Errands[Landscape]:
    started = yield from _submit(session, envelope, None)
    try:
        land = yield from result(session, started)
    except GeneratorExit:
        raise
    except UnavailableError as error:
        # The job goes on, and may be hours in. The caller has no other way to learn its id.
        remedy = f"The work is job {started.id}: fetch it with Client.result."
        raise UnavailableError(f"{error} {remedy}") from None
    except BaseException:
        yield from _discard(session, started)
        raise
    yield from _discard(session, started)
    return land


def _discard(session: Session, started: Job) -> Errands[None]:
    """The job was the client's own means to an end, so it is not left to fill the server's store."""
    with suppress(LossmapError, RefusedError):
        yield from delete_job(session, started)


def estimate(session: Session, /, data: Any = None, model: Any = None, **fields: Any) -> Errands[Estimate]:
    """Check a request and say what it would cost, without computing it."""
    envelope: Envelope = yield partial(_pack, data, model, fields)
    return _parse(Estimate, (yield from envelope.post(session, "/v1/estimates")))


def predict(
    session: Session,
    data: Any,
    model: Any = None,
    params: Mapping[str, float] | None = None,
    read: Any = None,
) -> Errands[Array]:
    """The model's prediction for each row, at these parameters."""

    def pack() -> Envelope:
        rows, request, checkpoints, _ = take_arguments(
            data, model, {"read": read}, for_server=True, predicts=True
        )
        asked = PredictionRequest.parse({"model": request.model, "params": params or {}})
        return Envelope(rows, asked, checkpoints)

    reply = yield from (yield pack).post(session, "/v1/predictions", _NPZ)
    return (yield partial(_predictions, reply))


def _predictions(reply: Reply) -> Array:
    with np.lib.npyio.NpzFile(reply.body) as arrays:
        return np.asarray(arrays["predictions"], np.float64)


def submit(
    session: Session,
    /,
    data: Any = None,
    model: Any = None,
    *,
    idempotency_key: str | None = None,
    **fields: Any,
) -> Errands[Job]:
    """Queue a landscape as a job, which stays on the server until it is deleted."""
    return (yield from _submit(session, (yield partial(_pack, data, model, fields)), idempotency_key))


def _submit(session: Session, envelope: Envelope, key: str | None) -> Errands[Job]:
    headers = {"Idempotency-Key": quote(key) if key else uuid.uuid4().hex}
    return _parse(Job, (yield from envelope.post(session, "/v1/jobs", headers)))


def result(session: Session, job: Job | str, slice: str | None = None) -> Errands[Landscape]:
    """Wait for a job, through restarts of the server, and fetch its landscape or a part such as `::10,5`."""
    path, pause = _path("jobs", job), 0.02
    with progress_bar(session.progress) as show:
        while True:
            state = _parse(Job, (yield from session.call("GET", path, persist=True)))
            if state.status not in ("queued", "running"):
                break
            show(state.status, state.progress, state.seconds_left or 0)
            yield (pause := min(0.5, pause * 1.3))
    if state.error:
        raise RefusedError(state.error)
    if state.status == "cancelled":
        raise CancelledError(f"job {state.id} was cancelled")
    query = None if slice is None else {"slice": slice}
    reply = yield from session.call("GET", f"{path}/result", persist=True, headers=_NPZ, params=query)
    return (yield partial(load, reply.body))


def job(session: Session, job: Job | str) -> Errands[Job]:
    """A job's present state."""
    return _parse(Job, (yield from session.call("GET", _path("jobs", job))))


def jobs(session: Session) -> Errands[list[Job]]:
    """Every job, the newest first."""
    return _every(session, "/v1/jobs", Job)


def cancel(session: Session, job: Job | str) -> Errands[Job]:
    """Stop a job."""
    return _parse(Job, (yield from session.call("POST", f"{_path('jobs', job)}/cancel")))


def delete_job(session: Session, job: Job | str) -> Errands[None]:
    """Stop a job, and delete it with its result."""
    yield from session.call("DELETE", _path("jobs", job))


def upload(session: Session, data: Any, read: Any = None) -> Errands[Dataset]:
    """Store data on the server, a file with any options to `read` it by. What it has is not sent."""
    payload = yield partial(data_payload, with_reading(data, read))
    return _parse(Dataset, (yield from send_once(session, "/v1/datasets", payload)))


def datasets(session: Session) -> Errands[list[Dataset]]:
    """Every stored data set, the newest first."""
    return _every(session, "/v1/datasets", Dataset)


def delete_dataset(session: Session, dataset: Dataset | str) -> Errands[None]:
    yield from session.call("DELETE", _path("datasets", dataset))


def upload_checkpoint(session: Session, weights: Weights) -> Errands[Checkpoint]:
    """Store a network's weights, from a file, a module or a dict. What the server has is not sent."""
    payload = yield partial(weights_payload, weights)
    return _parse(Checkpoint, (yield from send_once(session, "/v1/checkpoints", payload)))


def checkpoints(session: Session) -> Errands[list[Checkpoint]]:
    """Every stored checkpoint, the newest first."""
    return _every(session, "/v1/checkpoints", Checkpoint)


def delete_checkpoint(session: Session, checkpoint: Checkpoint | str) -> Errands[None]:
    yield from session.call("DELETE", _path("checkpoints", checkpoint))


def info(session: Session) -> Errands[Info]:
    """The server's version, back end and limits."""
    return _parse(Info, (yield from session.call("GET", "/v1/info")))


def _pack(data: Any, model: Any, fields: Mapping[str, Any]) -> Envelope:
    rows, request, checkpoints, _ = take_arguments(data, model, fields, for_server=True)
    return Envelope(rows, request, checkpoints)


def _parse(kind: type[Resource], reply: Reply) -> Resource:
    try:
        return kind.model_validate_json(reply.read())
    except ValidationError:
        remedy = "Check the address, and the server's version."
        raise LossmapError(f"url: the answer is not lossmap's. {remedy}") from None


def _path(collection: str, item: Job | Upload | str) -> str:
    id = item if isinstance(item, str) else item.id
    if not (id.isascii() and id.isalnum()):
        raise NotFoundError(f"{collection}: there is none with the id {id[:80]!r}.")
    return f"/v1/{collection}/{id}"


def _every(session: Session, route: str, kind: type[Resource]) -> Errands[list[Resource]]:
    found: list[Resource] = []
    while True:
        reply = yield from session.call("GET", route, params={"limit": _PAGE, "offset": len(found)})
        page = orjson.loads(reply.read())
        found += map(kind.model_validate, page)
        if len(page) < _PAGE:
            return found
