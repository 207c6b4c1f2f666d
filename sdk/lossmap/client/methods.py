"""What each of the client's methods does."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from lossmap.arguments import take_arguments
from lossmap.client.payloads import Weights, data_payload, weights_payload
from lossmap.client.resources import Checkpoint, Dataset, Info, Job, Upload
from lossmap.client.sending import Envelope, send_once
from lossmap.client.session import Reply, Session, TooSlowError, error_for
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


class Methods:
    """They are `AsyncClient`'s as they stand, and `Client` runs each to its end."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def landscape(self, /, data: Any = None, model: Any = None, **fields: Any) -> Landscape:
        """Compute a landscape on the server, from the arguments of `lossmap.compute`.

        `data` may also be an uploaded `Dataset`. Long work runs as a job, which Ctrl-C cancels.
        """
        envelope = await self._session.offload(_pack, data, model, fields)
        reply = await self._compute(envelope)
        land = await self._session.offload(load, reply.body)
        land._data = None if isinstance(data, Dataset) else envelope.data
        return land

    async def _compute(self, envelope: Envelope) -> Reply:
        with suppress(TooSlowError):
            return await envelope.post(self._session, "/v1/landscapes", _NPZ)
        job = await self._submit(envelope, None)
        try:
            job = await self._ended(job)
            reply = await self._fetch(job, None)
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, UnavailableError) and not job.error:
                # The job goes on, and may be hours in. The caller has no other way to learn its id.
                remedy = f"The work is job {job.id}: fetch it with Client.result."
                raise UnavailableError(f"{error} {remedy}") from None
            await self._discard(job)
            raise
        await self._discard(job)
        return reply

    async def _discard(self, job: Job) -> None:
        """The job was the client's own means to an end, so it is not left to fill the server's store."""
        with suppress(LossmapError):
            await self.delete_job(job)

    async def estimate(self, /, data: Any = None, model: Any = None, **fields: Any) -> Estimate:
        """Check a request and say what it would cost, without computing it."""
        envelope = await self._session.offload(_pack, data, model, fields)
        return _parse(Estimate, await envelope.post(self._session, "/v1/estimates"))

    async def predict(
        self, data: Any, model: Any = None, params: Mapping[str, float] | None = None, read: Any = None
    ) -> Array:
        """The model's prediction for each row, at these parameters."""
        envelope = await self._session.offload(_pack_prediction, data, model, params or {}, read)
        reply = await envelope.post(self._session, "/v1/predictions", _NPZ)
        return await self._session.offload(_predictions, reply)

    async def submit(
        self, /, data: Any = None, model: Any = None, *, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Queue a landscape as a job, which stays on the server until it is deleted."""
        return await self._submit(await self._session.offload(_pack, data, model, fields), idempotency_key)

    async def _submit(self, envelope: Envelope, key: str | None) -> Job:
        headers = {"Idempotency-Key": quote(key) if key else uuid.uuid4().hex}
        return _parse(Job, await envelope.post(self._session, "/v1/jobs", headers))

    async def result(self, job: Job | str, slice: str | None = None) -> Landscape:
        """Wait for a job, through restarts of the server. Fetch its landscape, or a part such as `::10,5`."""
        reply = await self._fetch(await self._ended(job), slice)
        return await self._session.offload(load, reply.body)

    async def _ended(self, job: Job | str) -> Job:
        pause = 0.02
        with progress_bar(self._session.progress) as show:
            while True:
                job = _parse(Job, await self._session.call("GET", _path("jobs", job), persist=True))
                if job.status not in ("queued", "running"):
                    return job
                show(job.status, job.progress, job.seconds_left or 0)
                await self._session.sleep(pause := min(0.5, pause * 1.3))

    async def _fetch(self, job: Job, slice: str | None) -> Reply:
        if job.error:
            raise error_for(job.error)
        if job.status == "cancelled":
            raise CancelledError(f"job {job.id} was cancelled")
        path, query = f"{_path('jobs', job)}/result", None if slice is None else {"slice": slice}
        return await self._session.call("GET", path, persist=True, headers=_NPZ, params=query)

    async def job(self, job: Job | str) -> Job:
        """A job's present state."""
        return _parse(Job, await self._session.call("GET", _path("jobs", job)))

    async def jobs(self) -> list[Job]:
        """Every job, the newest first."""
        return await self._every("/v1/jobs", Job)

    async def cancel(self, job: Job | str) -> Job:
        """Stop a job."""
        return _parse(Job, await self._session.call("POST", f"{_path('jobs', job)}/cancel"))

    async def delete_job(self, job: Job | str) -> None:
        """Stop a job, and delete it with its result."""
        await self._session.call("DELETE", _path("jobs", job))

    async def upload(self, data: Any, read: Any = None) -> Dataset:
        """Store data on the server, a file with any options to `read` it by. What it has is not sent."""
        payload = await self._session.offload(data_payload, with_reading(data, read))
        return _parse(Dataset, await send_once(self._session, "/v1/datasets", payload))

    async def datasets(self) -> list[Dataset]:
        """Every stored data set, the newest first."""
        return await self._every("/v1/datasets", Dataset)

    async def delete_dataset(self, dataset: Dataset | str) -> None:
        await self._session.call("DELETE", _path("datasets", dataset))

    async def upload_checkpoint(self, weights: Weights) -> Checkpoint:
        """Store a network's weights, from a file, a module or a dict. What the server has is not sent."""
        payload = await self._session.offload(weights_payload, weights)
        return _parse(Checkpoint, await send_once(self._session, "/v1/checkpoints", payload))

    async def checkpoints(self) -> list[Checkpoint]:
        """Every stored checkpoint, the newest first."""
        return await self._every("/v1/checkpoints", Checkpoint)

    async def delete_checkpoint(self, checkpoint: Checkpoint | str) -> None:
        await self._session.call("DELETE", _path("checkpoints", checkpoint))

    async def info(self) -> Info:
        """The server's version, back end and limits."""
        return _parse(Info, await self._session.call("GET", "/v1/info"))

    async def _every(self, route: str, kind: type[Resource]) -> list[Resource]:
        found: list[Resource] = []
        while True:
            reply = await self._session.call("GET", route, params={"limit": _PAGE, "offset": len(found)})
            page = orjson.loads(reply.read())
            found += map(kind.model_validate, page)
            if len(page) < _PAGE:
                return found


def _pack(data: Any, model: Any, fields: Mapping[str, Any]) -> Envelope:
    rows, request, checkpoints, _ = take_arguments(data, model, fields, for_server=True)
    return Envelope(rows, request, checkpoints)


def _pack_prediction(data: Any, model: Any, params: Mapping[str, float], read: Any) -> Envelope:
    given = take_arguments(data, model, {"read": read}, for_server=True, predicts=True)
    asked = PredictionRequest.parse({"model": given.request.model, "params": params})
    return Envelope(given.data, asked, given.checkpoints)


def _predictions(reply: Reply) -> Array:
    with np.lib.npyio.NpzFile(reply.body) as arrays:
        return np.asarray(arrays["predictions"], np.float64)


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
