"""The routes of jobs."""

import hashlib
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field
from starlette.requests import Request as HttpRequest

from lossmap import InputError, Landscape, NotFoundError
from lossmap.client.resources import Job, JobStatus
from lossmap.schema.request import Request
from lossmap_service.bodies import read_body
from lossmap_service.exchange import Exchange
from lossmap_service.intake import plan, read_request
from lossmap_service.jobs.records import Retry
from lossmap_service.jobs.runner import Runner
from lossmap_service.jobs.slices import take_slice
from lossmap_service.lanes import Steps
from lossmap_service.openapi import LANDSCAPE_FORMATS, WORK_PROBLEMS, problems, request_body
from lossmap_service.problems import RefusalError
from lossmap_service.replies import PICTURES, FormatQuery, landscape_reply
from lossmap_service.routes import Page

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"], responses=problems(401, 403, 422))

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A submission that is repeated with the same key makes one job.",
    ),
]


class JobsQuery(Page):
    status: JobStatus | None = None


class ResultQuery(FormatQuery):
    slice: str | None = Field(
        None, description="A part for each axis, as in NumPy: `0:100:2,5`.", examples=["::2,0:5"]
    )


def _jobs(http: HttpRequest) -> Runner:
    return Exchange.of(http).service.jobs


@router.post("", status_code=202, responses=WORK_PROBLEMS, openapi_extra=request_body(Request))
async def submit_job(http: HttpRequest, reply: Response, key: IdempotencyKey = None) -> Job:
    """Check a request and queue it. Once accepted, it finishes even if the server is restarted."""
    exchange, jobs, body = Exchange.of(http), _jobs(http), await read_body(http)

    def steps() -> Steps[Job]:
        yield "medium"  # It waits for the disk.
        request, table = yield from read_request(exchange, body, Request)
        retry = Retry(key, hashlib.sha256(request.model_dump_json().encode()).hexdigest()) if key else None
        if (id := jobs.records.earlier(retry)) is None:
            computation = plan(exchange, request, table)
            stored = request.dataset is not None and exchange.service.uploads.datasets.holds(request.dataset)
            own = None if stored else table
            id = jobs.records.add(request, own, computation, retry)
            jobs.wake()
        return jobs.get(id)

    job = await exchange.run(steps())
    reply.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(http: HttpRequest, query: Annotated[JobsQuery, Query()]) -> list[Job]:
    jobs = _jobs(http)
    return [jobs.live(job) for job in jobs.records.newest(query.limit, query.offset, query.status)]


@router.get("/{id}", responses=problems(404))
def get_job(http: HttpRequest, id: str) -> Job:
    return _jobs(http).get(id)


@router.get(
    "/{id}/result", response_model=Landscape, responses=LANDSCAPE_FORMATS | WORK_PROBLEMS | problems(409)
)
async def get_result(http: HttpRequest, id: str, query: Annotated[ResultQuery, Query()]) -> Response:
    """The landscape of a job that is done, whole or in part."""
    exchange, jobs, format = Exchange.of(http), _jobs(http), query.choose(http.headers.get("accept", ""))

    def steps() -> Steps[Response]:
        yield "medium"
        jobs.require_done(id)
        land, table = jobs.records.result(id), None
        if format in PICTURES:
            if query.slice is not None:
                remedy = "Leave it out, or ask for json or npz."
                raise InputError(f"slice: a {format} shows the whole grid. {remedy}")
            with suppress(NotFoundError, RefusalError):  # A picture can do without the rows.
                table = jobs.records.table(id)
        elif query.slice is not None:
            land = take_slice(land, query.slice)
            copied = sum(surface.nbytes for surface in land.surfaces().values())
            exchange.memory.add(copied, "slice", "Ask for a smaller one")
        return landscape_reply(land, format, table)

    return await exchange.run(steps())


@router.post("/{id}/cancel", responses=problems(404))
def cancel_job(http: HttpRequest, id: str) -> Job:
    """Stop a job. One that has already ended stays as it is."""
    jobs = _jobs(http)
    jobs.cancel(id)
    return jobs.get(id)


@router.delete("/{id}", status_code=204, responses=problems(404))
def delete_job(http: HttpRequest, id: str) -> None:
    """Stop a job if it has not ended, and delete it with its result."""
    _jobs(http).delete(id)
