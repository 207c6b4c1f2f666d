"""Computing the landscape, here or on a server."""

import sys
from typing import Any

import lossmap
from lossmap import InputError, Landscape
from lossmap.schema.reading import parse_reading
from lossmap.settings import default_settings
from lossmap.tables import read_stream


def landscape(file: str | None, fields: dict[str, Any], url: str | None, api_key: str | None) -> Landscape:
    fields = dict(fields)
    inline, model = fields.pop("data", None), fields.pop("model")
    sources = sum(source is not None for source in (file, inline, fields.get("dataset")))
    if fields.get("objective") is not None:
        if file is not None:
            raise InputError(
                "--objective: it is itself the loss, and reads no FILE. To fit data, use --model."
            )
    elif sources != 1:
        raise InputError(
            "data: give a FILE, a --request with the field 'data' or 'dataset', or an --objective, and only "
            "one of them."
        )
    data = file or inline
    if file == "-":
        read = parse_reading(fields.pop("read", None))
        data = read_stream(sys.stdin.buffer, default_settings(), "standard input", read)
    if url is None:
        return lossmap.compute(data, model, **fields)
    with lossmap.Client(url, api_key=api_key) as client:
        return client.landscape(data, model, **fields)
