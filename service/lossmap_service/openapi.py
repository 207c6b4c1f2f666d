"""The parts of the OpenAPI schema that FastAPI cannot see, since the routes read their own bodies."""

from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from lossmap.client.resources import ProblemDocument
from lossmap.schema.request import PredictionRequest, Request
from lossmap_service.problems import MEDIA_TYPE
from lossmap_service.replies import MEDIA_TYPES

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
_MEANINGS = {
    401: "The key is missing or wrong",
    403: "A foreign `Host` or `Origin`",
    404: "No such data set, checkpoint or job",
    408: "The body stopped coming",
    409: "The job has no result, or a job still needs the upload",
    413: "Over a limit. With the code `too_slow`, the request would do as a job",
    422: "Bad input",
    429: "A queue is full",
    503: "The server cannot take the work now",
}

DESCRIPTION = """\
Over this grid of parameters, how well does this model fit this data?

To try it, open **POST /v1/landscapes** and press **Execute**. The example fits the line
`theta0 + theta1*x` to five points. In the reply, `loss[i][j]` is the loss at the i-th value of `theta0` and
the j-th of `theta1`, `argmin` is the best cell (`theta0` = −1, `theta1` = 5, loss 1.4), and `descent` is the
path of gradient descent from (0, 0).

For data in a file, upload it to **/v1/datasets** and give its id as `dataset`. Work that takes long goes to
**/v1/jobs**, with the same body. Errors are RFC 9457 problem documents.
"""

Responses = dict[int | str, dict[str, Any]]


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def problems(*statuses: int) -> Responses:
    found: Responses = {}
    for status in statuses:
        content = {MEDIA_TYPE: {"schema": _reference(ProblemDocument)}}
        found[status] = {"description": _MEANINGS[status], "content": content}
        if status in (429, 503):
            wait = {"description": "Seconds to wait", "schema": {"type": "integer"}}
            found[status]["headers"] = {"Retry-After": wait}
    return found


WORK_PROBLEMS = problems(404, 408, 413, 422, 429, 503)
LANDSCAPE_FORMATS: Responses = {
    200: {"content": {media_type: {} for format, media_type in MEDIA_TYPES.items() if format != "json"}}
}
NPZ_TOO: Responses = {200: {"content": {MEDIA_TYPES["npz"]: {}}}}


def _body(others: dict[str, Any], **fields: dict[str, Any]) -> dict[str, Any]:
    """A form with these fields, or any of the `others` by media type."""
    form = {"type": "object", "properties": fields, "required": ["file"], "additionalProperties": False}
    return {"requestBody": {"required": True, "content": others | {"multipart/form-data": {"schema": form}}}}


_READ = {"type": "string", "description": "For a data set: a request's `read`, as a JSON object"}
UPLOAD_BODY = _body({}, file=_FILE, read=_READ)


def request_body(model: type[BaseModel]) -> dict[str, Any]:
    return _body(
        {"application/json": {"schema": _reference(model)}},
        file={**_FILE, "description": "The data, for this request alone"},
        request={"type": "string", "description": "The other fields, as a JSON object"},
    )


def request_reply(model: type[BaseModel]) -> Responses:
    """For a route that gives a request back. As a `response_model`, it would replace the request's schema."""
    return {200: {"content": {"application/json": {"schema": _reference(model)}}}}


def build_schema(app: FastAPI) -> dict[str, Any]:
    schema = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    _, ours = models_json_schema(
        [(Request, "validation"), (PredictionRequest, "validation"), (ProblemDocument, "serialization")],
        ref_template=_REFERENCE,
    )
    components = schema["components"]
    components["schemas"] = dict(sorted({**ours["$defs"], **components["schemas"]}.items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for operations in schema["paths"].values():
        for operation in operations.values():
            if "401" in operation["responses"]:
                operation["security"] = [{"key": []}, {}]  # A server on loopback needs none.
    # Generated clients name their class after the component, which has RFC 9457's own name.
    return orjson.loads(orjson.dumps(schema).replace(b"ProblemDocument", b"Problem"))
