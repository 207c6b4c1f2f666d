"""From exceptions to RFC 9457 problem documents."""

import errno
import sqlite3
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from lossmap.client.resources import ProblemDocument
from lossmap_kernels import errors

MEDIA_TYPE = "application/problem+json"


class RefusalError(errors.LossmapError):
    """An error that only a server has, with the status and the code of its problem document."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


_KINDS: dict[type, tuple[int, str]] = {
    errors.AuthenticationError: (401, "unauthorized"),
    errors.NotFoundError: (404, "not_found"),
    errors.LimitError: (413, "over_limit"),
    errors.InputError: (422, "bad_input"),
    errors.UnavailableError: (503, "unavailable"),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}

HUNG_UP = 499
"""The status in logs and metrics of a request whose caller left, as in nginx."""


def problem(status: int, code: str, detail: str) -> ProblemDocument:
    title = "Client Closed Request" if status == HUNG_UP else HTTPStatus(status).phrase
    detail = detail.encode(errors="replace").decode()  # A file's name may hold bytes that are no text.
    return ProblemDocument(title=title, status=status, code=code, detail=detail)


def problem_for(error: BaseException) -> ProblemDocument:
    """What the caller is told. Only an error of the server's own making has the status 500."""
    if isinstance(error, RefusalError):
        return problem(error.status, error.code, str(error))
    for kind, (status, code) in _KINDS.items():
        if isinstance(error, kind):
            return problem(status, code, str(error))
    if isinstance(error, ClientDisconnect):
        return problem(HUNG_UP, "hung_up", "The caller hung up.")
    if isinstance(error, MemoryError):
        return problem(413, "over_limit", "request: the server ran out of memory. Use fewer rows or cells.")
    if _disk_is_full(error):
        detail = (
            "storage: the server's disk is full. Delete jobs or uploads, or free some room, and try again."
        )
        return problem(503, "disk_full", detail)
    if is_corruption(error):
        detail = "storage: the server's database is damaged. Its operator must restore it from a backup."
        return problem(500, "damaged", detail)
    if isinstance(error, errors.LossmapError):
        return problem(500, "internal", str(error))
    return problem(500, "internal", "The server met an error of its own, which is in its log.")


def is_corruption(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _disk_is_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def problem_reply(found: ProblemDocument, headers: Mapping[str, str] | None = None) -> Response:
    headers = headers or _HEADERS.get(found.status)
    return Response(found.model_dump_json(), found.status, headers, MEDIA_TYPE)


async def refuse_parameters(request: Request, error: RequestValidationError) -> Response:
    findings = (
        f"{each['loc'][1]}: unknown parameter. See /docs for those of this route."
        if each["type"] == "extra_forbidden"
        else f"{each['loc'][1]}: {each['msg'][0].lower()}{each['msg'][1:]}."
        for each in error.errors()[:3]
    )
    return problem_reply(problem(422, "bad_input", " ".join(findings)))


async def refuse_route(request: Request, error: HTTPException) -> Response:
    phrase = HTTPStatus(error.status_code).phrase.lower()
    detail = f"{request.method} {request.scope['path'][:200]}: {phrase}. See /docs for the routes."
    return problem_reply(problem(error.status_code, phrase.replace(" ", "_"), detail), error.headers)
