"""Reading a request's body, within the limits."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic_core
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from lossmap import InputError
from lossmap.schema.reading import Reading, parse_reading
from lossmap.tables.records import parsed_size
from lossmap_kernels.claims import claim_memory
from lossmap_service.exchange import Exchange
from lossmap_service.problems import RefusalError

Chunks = AsyncGenerator[bytes, None]
Form = Mapping[str, UploadFile | str]

_COPIES = 2
"""Of a body: its pieces, and the whole."""
_UPLOAD_INSTEAD = "Upload the data to /v1/datasets, and give its id as 'dataset'"
_FORM_OVERHEAD = 4096
"""Room for the boundaries and headers around an uploaded file."""


@dataclass
class Body:
    """A JSON request, and the file of data that may have come with it."""

    text: bytes
    file: UploadFile | None = None

    @property
    def size(self) -> int:
        return len(self.text) + ((self.file.size or 0) if self.file else 0)

    def fields(self) -> Any:
        text, self.text = self.text, b""
        claim_memory(parsed_size(text), "body", _UPLOAD_INSTEAD)
        return _json(text, "body")


def _json(text: bytes | str, field: str) -> Any:
    try:
        # NaN is no JSON, but Python writes it, and the check of the data can name its column and row.
        return pydantic_core.from_json(text, allow_inf_nan=True)
    except ValueError as error:
        raise InputError(f"{field}: this is not JSON ({error}). Send a JSON object.") from None


async def read_body(request: Request) -> Body:
    """Anything but a form is taken for JSON, whatever its type: `curl -d` calls JSON form-encoded."""
    exchange = Exchange.of(request)
    chunks = _limited(request, "max_body_bytes", _UPLOAD_INSTEAD, copies=_COPIES)
    if _is_form(request):
        limit = exchange.service.settings.max_body_bytes
        form = await _read_form(request, chunks, ("file", "request"), limit)
        text = form.get("request", "{}")
        body = Body(text.encode() if isinstance(text, str) else await text.read(), _file(form))
    else:
        body = Body(b"".join([chunk async for chunk in chunks]))
    exchange.lap("receive")
    return body


async def read_upload(request: Request) -> tuple[UploadFile, Reading]:
    """The multipart field `file`, streamed to disk, and the options in the field `read`."""
    chunks = _limited(request, "max_upload_bytes", "Send a smaller file", _FORM_OVERHEAD)
    form = await _read_form(request, chunks, ("file", "read"), _FORM_OVERHEAD) if _is_form(request) else {}
    Exchange.of(request).lap("receive")
    part = form.get("read") or "null"
    text = part if isinstance(part, str) else await part.read(_FORM_OVERHEAD)
    return _file(form), parse_reading(_json(text, "read"))


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _file(form: Form) -> UploadFile:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise InputError(
            "file: there is none. Send it as the multipart field 'file': curl -F file=@data.csv."
        )
    return file


async def _limited(request: Request, limit: str, remedy: str, slack: int = 0, copies: int = 0) -> Chunks:
    """The body as it comes, with a claim on the memory for so many `copies` of it."""
    exchange, stream = Exchange.of(request), request.stream()
    settings, size = exchange.service.settings, 0

    def check(size: int) -> None:
        settings.check(limit, size - slack, "body: it has {} bytes or more", remedy)

    check(int(request.headers.get("content-length", 0)))
    while chunk := await _next_chunk(stream, settings.max_stall_seconds):
        check(size := size + len(chunk))
        exchange.memory.add(len(chunk) * copies, "body", remedy)
        yield chunk


async def _next_chunk(stream: Chunks, seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await anext(stream, b"")
    except TimeoutError:
        cause = f"nothing more of it has come for {seconds:g} s (LOSSMAP_MAX_STALL_SECONDS)"
        raise RefusalError(408, "stalled", f"body: {cause}. Send it again.") from None


async def _read_form(request: Request, chunks: Chunks, names: tuple[str, ...], text_limit: int) -> Form:
    parser = MultiPartParser(request.headers, chunks, max_files=8, max_fields=8, max_part_size=text_limit)
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        raise InputError(f"body: this is not a usable multipart form. {error}") from None
    Exchange.of(request).files += [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
    for name in form:
        if name not in names or len(form.getlist(name)) > 1:
            raise InputError(
                f"body: the form's field {name[:100]!r} is unknown or repeated. Send only "
                f"{' and '.join(map(repr, names))}, once."
            )
    return form
