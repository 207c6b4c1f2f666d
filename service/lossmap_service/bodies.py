"""Reading a request's body, within the limits."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic_core
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from lossmap_kernels.errors import InputError, LimitError
from lossmap_service.exchange import Exchange

_PARSED_SIZE = 8
"""Bytes of memory for a byte of JSON: the text, Python's numbers and lists, and the arrays made of them."""
_UPLOAD_INSTEAD = "Upload the data to /v1/datasets, and give its id as 'dataset'."
_FORM_OVERHEAD = 4096
"""Room for the boundaries and headers around an uploaded file."""


@dataclass
class Body:
    """A JSON request, and the file of data that may have come with it."""

    text: bytes | str
    file: UploadFile | None = None

    @property
    def size(self) -> int:
        return len(self.text) + ((self.file.size or 0) if self.file else 0)

    def fields(self) -> Any:
        text, self.text = self.text, b""
        try:
            # NaN is no JSON, but Python writes it, and the check of the data can name its column and row.
            return pydantic_core.from_json(text, allow_inf_nan=True)
        except ValueError as error:
            raise InputError(
                f"body: this is not JSON ({error}). Send the request as a JSON object."
            ) from None


async def read_body(request: Request) -> Body:
    """Anything but a form is taken for JSON, whatever its type: `curl -d` calls JSON form-encoded."""
    exchange = Exchange.of(request)
    limit = exchange.service.settings.max_body_bytes
    chunks = _limited(request, limit, "max_body_bytes", _UPLOAD_INSTEAD)
    if _is_form(request):
        form = await _read_form(request, chunks, ("file", "request"), limit)
        text = form.get("request", "{}")
        body = Body(text if isinstance(text, str) else await text.read(), _file(form))
    else:
        body = Body(b"".join([chunk async for chunk in _claimed(chunks, exchange)]))
    exchange.lap("receive")
    return body


async def read_upload(request: Request) -> UploadFile:
    """The multipart field `file`, streamed to disk."""
    exchange = Exchange.of(request)
    limit = exchange.service.settings.max_upload_bytes
    chunks = _limited(request, limit, "max_upload_bytes", "Send a smaller file.", _FORM_OVERHEAD)
    file = _file(await _read_form(request, chunks, ("file",), _FORM_OVERHEAD) if _is_form(request) else {})
    exchange.lap("receive")
    return file


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _file(form: Mapping[str, UploadFile | str]) -> UploadFile:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise InputError(
            "file: there is none. Send it as the multipart field 'file': curl -F file=@data.csv."
        )
    return file


async def _limited(
    request: Request, limit: int, setting: str, remedy: str, slack: int = 0
) -> AsyncGenerator[bytes, None]:
    def check(size: int) -> None:
        if size > limit + slack:
            raise LimitError(
                f"body: it is over the limit of {limit:,} bytes (LOSSMAP_{setting.upper()}). {remedy}"
            )

    check(int(request.headers.get("content-length", 0)))
    size = 0
    async for chunk in request.stream():
        check(size := size + len(chunk))
        yield chunk


async def _claimed(chunks: AsyncGenerator[bytes, None], exchange: Exchange) -> AsyncGenerator[bytes, None]:
    async for chunk in chunks:
        exchange.memory.add(len(chunk) * _PARSED_SIZE, "body", _UPLOAD_INSTEAD)
        yield chunk


async def _read_form(
    request: Request, chunks: AsyncGenerator[bytes, None], names: tuple[str, ...], text_limit: int
) -> Mapping[str, UploadFile | str]:
    exchange = Exchange.of(request)
    if "request" in names:
        chunks = _claimed(chunks, exchange)
    parser = MultiPartParser(request.headers, chunks, max_files=8, max_fields=8, max_part_size=text_limit)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InputError(f"body: this is not a usable multipart form. {error.message}") from None
    exchange.files += [part.file for _, part in form.multi_items() if isinstance(part, UploadFile)]
    for name in form:
        if name not in names or len(form.getlist(name)) > 1:
            raise InputError(
                f"body: the form's field {name[:100]!r} is unknown or repeated. Send only "
                f"{' and '.join(map(repr, names))}, once."
            )
    return form
