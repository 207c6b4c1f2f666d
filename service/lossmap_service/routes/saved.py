"""The routes for looking again at finished work: a saved landscape's file, and what a job was asked."""

import io
import zipfile
from collections.abc import Iterator
from typing import IO, Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Response
from starlette.requests import Request as HttpRequest

from lossmap import InputError, Landscape, LossmapError, load
from lossmap.formats import FORMAT_VERSION
from lossmap.schema.request import Request
from lossmap_service.bodies import read_upload
from lossmap_service.exchange import Exchange
from lossmap_service.lanes import Steps
from lossmap_service.openapi import LANDSCAPE_FORMATS, UPLOAD_BODY, problems, request_reply
from lossmap_service.replies import FormatQuery, json_reply, landscape_reply

router = APIRouter(prefix="/v1", responses=problems(401, 403, 422))

_COPIES = 3
"""Of the arrays: their own, and what drawing makes of them."""
_REMEDY = "Open it with lossmap.load"
_UNREADABLE = "file: it is no saved landscape, or is damaged. Give an npz that lossmap wrote."


@router.post(
    "/conversions",
    tags=["Landscapes"],
    response_model=Landscape,
    responses=LANDSCAPE_FORMATS | problems(413, 429, 503),
    openapi_extra=UPLOAD_BODY,
)
async def convert_landscape(http: HttpRequest, query: Annotated[FormatQuery, Query()]) -> Response:
    """A saved landscape's npz file in another format. Nothing is computed or stored."""
    exchange, format = Exchange.of(http), query.choose(http.headers.get("accept", ""))
    upload, read = await read_upload(http)

    def steps() -> Steps[Response]:
        yield "medium"
        read.allow("a saved landscape")
        try:
            return landscape_reply(_open(upload.file, exchange), format, None)
        except LossmapError:
            raise
        except Exception as error:  # Some damage shows only in drawing.
            raise InputError(_UNREADABLE) from error

    return await exchange.run(steps())


def _open(file: IO[bytes], exchange: Exchange) -> Landscape:
    def claim(size: int) -> None:
        exchange.service.settings.check("max_unpacked_bytes", size, "file: it unpacks to {} bytes", _REMEDY)
        exchange.memory.add(_COPIES * size, "file", _REMEDY)

    with zipfile.ZipFile(file) as archive:
        claim(archive.getinfo("meta.npy").file_size)
        meta = orjson.loads(np.load(io.BytesIO(archive.read("meta.npy"))).item())
        claim(sum(archive.getinfo(f"{name}.npy").file_size for name in _array_names(meta)))
    if meta["format_version"] > FORMAT_VERSION:
        raise InputError("file: a later version of lossmap wrote it. Upgrade lossmap on the server.")
    try:
        return load(file)
    except InputError as error:
        raise InputError(_UNREADABLE) from error


def _array_names(meta: Any) -> Iterator[str]:
    """Each as often as it would be loaded."""
    if isinstance(meta, dict) and isinstance(name := meta.get("$array"), str):
        yield name
    elif isinstance(meta, dict | list):
        for part in meta.values() if isinstance(meta, dict) else meta:
            yield from _array_names(part)


@router.get("/jobs/{id}/request", tags=["Jobs"], responses=request_reply(Request) | problems(404))
def get_job_request(http: HttpRequest, id: str) -> Response:
    """The fields that a job was given, but for `data`."""
    request = Exchange.of(http).service.jobs.records.request(id)
    return json_reply(request.model_dump(mode="json", exclude_unset=True))
