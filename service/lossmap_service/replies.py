"""A landscape as a reply, in the format that was asked for."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from lossmap import Landscape
from lossmap.charts.content import explorer_json
from lossmap.formats import json_bytes
from lossmap.tables import Table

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
# The page shows the user's names. It may run its script, but not as the server's origin.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads"}


class FormatQuery(BaseModel, extra="forbid"):
    format: Format = Field("json", description="Takes the place of the `Accept` header.")

    def choose(self, accept: str) -> Format:
        return self.format if "format" in self.model_fields_set else _negotiate(accept)


@lru_cache(maxsize=64)
def _negotiate(accept: str) -> Format:
    """The known type of the highest quality, the first of equals; JSON for a wildcard or for none."""
    known = {"*/*": "json", **{media_type: format for format, media_type in MEDIA_TYPES.items()}}
    offers: list[tuple[float, Any]] = []
    for offer in accept.lower().replace(" ", "").split(","):
        media_type, *options = offer.split(";")
        try:
            quality = next((float(option[2:]) for option in options if option.startswith("q=")), 1)
        except ValueError:
            continue
        if media_type in known and quality > 0:
            offers.append((quality - 1e-6 * (media_type == "*/*"), known[media_type]))
    return max(offers, key=lambda offer: offer[0], default=(0, "json"))[1]


def json_reply(content: Any) -> Response:
    return Response(json_bytes(content), media_type=MEDIA_TYPES["json"])


def landscape_reply(land: Landscape, format: Format, data: Table | None) -> Response:
    """A large reply is encoded while it is sent, so it is never held whole."""
    media_type = MEDIA_TYPES[format]
    if format in ("png", "html"):
        from lossmap.plots import html_text, png_bytes  # Only these two formats cost matplotlib.

        if format == "png":
            return Response(png_bytes(land, data=data), media_type=media_type)
        return Response(html_text(land, data), headers=_SANDBOX, media_type=media_type)
    chunks = land.npz_chunks() if format == "npz" else land.json_chunks()
    if format == "chart":
        chunks = chain([b'{"chart":', explorer_json(land, data), b',"landscape":'], chunks, [b"}"])
    pieces = _even(chunks)
    first = next(pieces)
    if len(first) < _PIECE:
        return Response(first, media_type=media_type)
    return StreamingResponse(chain([first], pieces), media_type=media_type)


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
