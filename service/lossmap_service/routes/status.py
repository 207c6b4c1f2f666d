"""The routes that say how the server is."""

from typing import Literal

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

import lossmap
from lossmap.client.resources import Info
from lossmap.schema.base import ReplyPart
from lossmap_kernels.threads import cores
from lossmap_service.exchange import Exchange
from lossmap_service.openapi import problems

router = APIRouter(tags=["Server"], responses=problems(403))


class Health(ReplyPart):
    status: Literal["ok"]


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/readyz", responses=problems(503))
async def readiness(http: Request) -> Health:
    """The server can compute: its device works, and it is not stopping."""
    Exchange.of(http).service.check_ready()
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=problems(401))
def metrics(http: Request) -> PlainTextResponse:
    """Prometheus metrics."""
    registry = Exchange.of(http).service.metrics.registry
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/info", responses=problems(401))
def info(http: Request) -> Info:
    """The version, the back end and why it was chosen, and the limits."""
    service = Exchange.of(http).service
    return Info(
        version=lossmap.__version__,
        backend=service.backend.name,
        device=service.backend.device,
        reason=service.explain_backend(),
        cores=cores(),
        cluster=service.settings.scheduler is not None,
        limits=service.settings.limits(),
    )
