"""The routes that compute while the caller waits."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from starlette.requests import Request as HttpRequest

from lossmap import Landscape, LimitError
from lossmap.engine import prediction
from lossmap.engine.computation import Computation
from lossmap.schema.base import Floats, Name, ReplyPart
from lossmap.schema.reply import Estimate
from lossmap.schema.request import PredictionRequest, Request
from lossmap.weights.checkpoints import as_tensors
from lossmap_kernels.sweep import Execution
from lossmap_service.bodies import Body, read_body
from lossmap_service.exchange import Exchange
from lossmap_service.intake import plan, read_request
from lossmap_service.lanes import Steps, lane_for
from lossmap_service.openapi import LANDSCAPE_FORMATS, NPZ_TOO, WORK_PROBLEMS, problems, request_body
from lossmap_service.problems import RefusalError
from lossmap_service.replies import PICTURES, Format, FormatQuery, arrays_reply, landscape_reply

router = APIRouter(prefix="/v1", tags=["Landscapes"], responses=problems(401, 403) | WORK_PROBLEMS)

_PICTURE_SECONDS = 0.3
_SECONDS_A_CHARACTER = 1e-9
"""Of a formula, for each row that it predicts."""
_TO_A_JOB = "POST the same body to /v1/jobs"


class PredictionWithTensors(PredictionRequest):
    tensors: dict[Name, dict[Name, Any]] = {}
    """Checkpoints that come along with the request, by the names that its model gives them."""


class Predictions(ReplyPart):
    predictions: Floats
    """One for each row; null where it is not finite."""


@router.post(
    "/landscapes", response_model=Landscape, responses=LANDSCAPE_FORMATS, openapi_extra=request_body(Request)
)
async def compute_landscape(http: HttpRequest, query: Annotated[FormatQuery, Query()]) -> Response:
    """The loss over a grid of parameters, as JSON, npz, a picture or a page."""
    exchange, format = Exchange.of(http), query.choose(http.headers.get("accept", ""))
    return await exchange.run(_landscape(exchange, await read_body(http), format))


def _landscape(exchange: Exchange, body: Body, format: Format) -> Steps[Response]:
    service = exchange.service
    request, table = yield from read_request(exchange, body, Request)
    computation = plan(exchange, request, table)
    need = _memory_needed(computation)
    _refuse_a_jobs_work(exchange, computation.estimate.seconds, need)
    lane = lane_for(computation.estimate.seconds + _PICTURE_SECONDS * (format in PICTURES))
    if lane != "small":  # Short work stays in whichever lane read its data.
        yield lane
        exchange.lap("queue")
    service.check_device()
    exchange.memory.add(*need, _TO_A_JOB)
    land = computation.run(service.place() if lane == "large" else Execution())
    service.metrics.count_run(land.run)
    exchange.lap("compute")
    reply = landscape_reply(land, format, table)
    exchange.lap("encode")
    return reply


def _memory_needed(computation: Computation) -> tuple[int, str]:
    """The bytes, and the field that most of them are due to."""
    result, working = computation.estimate.bytes, computation.working_bytes
    return result + working, "grid" if result > working else "data"


def _refuse_a_jobs_work(exchange: Exchange, seconds: float, need: tuple[int, str]) -> None:
    if seconds > (limit := exchange.service.settings.max_request_seconds):
        cause = f"it would take about {seconds:,.1f} s, over the limit of {limit:g} s"
        detail = f"request: {cause} for a synchronous request (LOSSMAP_MAX_REQUEST_SECONDS). {_TO_A_JOB}."
        raise RefusalError(413, "too_slow", detail)
    try:
        exchange.memory.check(*need, _TO_A_JOB)
    except LimitError as error:
        raise RefusalError(413, "too_slow", str(error)) from None


@router.post("/estimates", openapi_extra=request_body(Request))
async def estimate_landscape(http: HttpRequest) -> Estimate:
    """Check a request, and say what it would cost. Nothing is computed."""
    exchange, body = Exchange.of(http), await read_body(http)

    def steps() -> Steps[Estimate]:
        request, table = yield from read_request(exchange, body, Request)
        return plan(exchange, request, table).estimate

    return await exchange.run(steps())


@router.post(
    "/predictions",
    response_model=Predictions,
    responses=NPZ_TOO,
    openapi_extra=request_body(PredictionRequest),
)
async def predict(http: HttpRequest) -> Response:
    """A model's prediction for each row, at the given parameters, as JSON or by `Accept` as npz."""
    exchange, body = Exchange.of(http), await read_body(http)

    def steps() -> Steps[Response]:
        request, table = yield from read_request(exchange, body, PredictionWithTensors)
        model = request.model
        yield lane_for(table.rows * len(model) * _SECONDS_A_CHARACTER) if isinstance(model, str) else "medium"
        exchange.lap("queue")
        attached = {name: as_tensors(given, f"tensors.{name}") for name, given in request.tensors.items()}
        values = prediction.predict(request, exchange.service.uploads.sources(table, attached))
        exchange.lap("compute")
        return arrays_reply({"predictions": np.ascontiguousarray(values)}, http.headers.get("accept", ""))

    return await exchange.run(steps())
