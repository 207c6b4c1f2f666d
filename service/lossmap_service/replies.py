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
from lossmap.formats import json_pieces, stream_npz
from lossmap.tables import Table
from lossmap_kernels.arrays import Array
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
_CHART_CELLS = 1001**2
"""A chart is thinned, so the surfaces of a larger grid do not come with it."""
_SURFACES = ("loss", "test_loss", "accuracy", "test_accuracy", "profiled", "basins")
# The page shows the user's names. It may run its script, but not as the server's origin.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads"}


class FormatQuery(BaseModel, extra="forbid"):
    format: Format | None = Field(None, description="Takes the place of the `Accept` header.")

    def choose(self, accept: str) -> Format:
        return self.format or _negotiate(accept)


@lru_cache(maxsize=64)
def _negotiate(accept: str) -> Format:
    """The first of equals. JSON for a wildcard, and for a header that is malformed or has no known type."""
    accept, formats = accept.lower(), {media_type: format for format, media_type in MEDIA_TYPES.items()}
    preferred = sorted(formats, key=lambda media_type: len(accept.partition(media_type)[0]))
    try:
        return formats.get(best_match(preferred[::-1], accept), "json")
    except MimeTypeParseException:
        return "json"


def json_reply(content: Any) -> Response:
    return _reply(json_pieces(content), "json")


def arrays_reply(arrays: dict[str, Array], accept: str) -> Response:
    """As npz if that is what the caller prefers, and else as JSON."""
    return _reply(stream_npz(arrays), "npz") if _negotiate(accept) == "npz" else json_reply(arrays)


def landscape_reply(land: Landscape, format: Format, data: Table | None) -> Response:
    if format not in PICTURES:
        return _reply(land.npz_chunks() if format == "npz" else land.json_chunks(), format)
    check_cancelled()
    surface = 0 if land.loss is None else land.loss.nbytes
    claim_memory(_DRAWING_BYTES[format] + surface, "format", "Ask for json or npz")
    if format == "chart":
        beside = land if land.run.cells <= _CHART_CELLS else land.model_copy(update=dict.fromkeys(_SURFACES))
        opening = [b'{"chart":', explorer_json(land, data), b',"landscape":']
        return _reply(chain(opening, beside.json_chunks(), [b"}"]), format)
    from lossmap.plots import html_text, png_bytes  # Only these two formats cost matplotlib.

    picture = png_bytes(land, data=data) if format == "png" else html_text(land, data).encode()
    return _reply([picture], format)


def _reply(chunks: Iterable[bytes | memoryview], format: Format) -> Response:
    """A large one is encoded while it is sent: it is never held whole, and stops when its caller leaves."""
    pieces, headers = _gathered(chunks), _SANDBOX if format == "html" else None
    first = next(pieces)
    if len(first) < _PIECE:
        return Response(first, headers=headers, media_type=MEDIA_TYPES[format])
    return StreamingResponse(chain([first], pieces), headers=headers, media_type=MEDIA_TYPES[format])


def _gathered(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """Only the last piece is small, since each costs a change of thread."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk)) >= _PIECE:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)
