"""The `network` model in a request and in a reply."""

from typing import Literal

from lossmap.schema.base import ReplyPart, RequestPart


class Network(RequestPart):
    kind: Literal["network"]


class NetworkResult(ReplyPart):
    """What a network's landscape adds to the reply."""
