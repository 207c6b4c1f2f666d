"""A landscape as a reply, in the format that was asked for."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

from mimeparse import MimeTypeParseException, best_match
from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from lossmap import Landscape
from lossmap.charts.content import explorer_json
from lossmap.formats import json_pieces
from lossmap.tables import Table
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.threads import check_cancelled

Format = Literal["json", "npz", "png", "html", "chart"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "npz": "application/x-npz",
    "png": "image/png",
    "html": "text/html",
    "chart": "application/vnd.lossmap.chart+json",
}
PICTURES = ("png", "html", "chart")

_PIECE = 1 << 20
_DRAWING_BYTES = {"png": 16 << 20, "html": 48 << 20, "chart": 16 << 20}
"""Beside one copy of the surface. A page has Plotly in it."""
# The page shows the user's names. It may run its script, but not as the server's origin.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads"}


class FormatQuery(BaseModel, extra="forbid"):
    format: Format | None = Field(None, description="Takes the place of the `Accept` header.")

    def choose(self, accept: str) -> Format:
        return self.format or _negotiate(accept)


@lru_cache(maxsize=64)
def _negotiate(accept: str) -> Format:
    """JSON for a wildcard, and for a header that is malformed or offers no known type."""
    formats = {
        media_type: format for format, media_type in reversed(MEDIA_TYPES.items())
    }  # The last wins ties.
    try:
        return formats.get(best_match(formats, accept.lower()), "json")
    except MimeTypeParseException:
        return "json"


def json_reply(content: Any) -> Response:
    return _reply(json_pieces(content), "json")


def landscape_reply(land: Landscape, format: Format, data: Table | None) -> Response:
    if format in PICTURES:
        check_cancelled()
        claim_memory(
            _DRAWING_BYTES[format] + (0 if land.loss is None else land.loss.nbytes),
            "format",
            "Ask for json or npz",
        )
    if format in ("png", "html"):
        from lossmap.plots import html_text, png_bytes  # Only these two formats cost matplotlib.

        return _reply(
            [png_bytes(land, data=data) if format == "png" else html_text(land, data).encode()], format
        )
    chunks = land.npz_chunks() if format == "npz" else land.json_chunks()
    if format == "chart":
        chunks = chain([b'{"chart":', explorer_json(land, data), b',"landscape":'], chunks, [b"}"])
    return _reply(chunks, format)


def _reply(chunks: Iterable[bytes | memoryview], format: Format) -> Response:
    """A large one is encoded while it is sent. So it is never held whole, stops when its caller leaves, and
    keeps its claim until the last piece."""
    pieces, headers = _even(chunks), _SANDBOX if format == "html" else None
    first = next(pieces)
    if len(first) < _PIECE:
        return Response(first, headers=headers, media_type=MEDIA_TYPES[format])
    return StreamingResponse(chain([first], pieces), headers=headers, media_type=MEDIA_TYPES[format])


def _even(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """Pieces of one size but for the last: each costs a change of thread, and is copied to be sent."""
    held: list[memoryview] = []
    room = _PIECE
    for chunk in chunks:
        rest = memoryview(chunk).cast("B") if len(chunk) else memoryview(b"")
        while len(rest) >= room:
            yield b"".join([*held, rest[:room]])
            held, rest, room = [], rest[room:], _PIECE
        held.append(rest)
        room -= len(rest)
    yield b"".join(held)
