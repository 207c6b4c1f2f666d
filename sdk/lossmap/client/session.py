"""One call to a server, with its retries and errors."""

import asyncio
import os
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar
from weakref import finalize

import httpx
from pydantic import ValidationError

from lossmap.client.resources import ProblemDocument
from lossmap.version import __version__
from lossmap_kernels.errors import (
    AuthenticationError,
    InputError,
    LimitError,
    LossmapError,
    NotFoundError,
    UnavailableError,
)

Result = TypeVar("Result")

_ERRORS = {
    401: AuthenticationError,
    403: AuthenticationError,
    404: NotFoundError,
    413: LimitError,
    422: InputError,
    429: UnavailableError,
    503: UnavailableError,
}
_PASSING = (429, 502, 503, 504)


class Reply:
    """The body is spooled to disk if large, so that a surface is in memory only as its array."""

    def __init__(self, response: httpx.Response) -> None:
        self.status, self.headers = response.status_code, response.headers
        self.body = SpooledTemporaryFile(64 << 20)  # noqa: SIM115
        finalize(self, self.body.close)

    def read(self) -> bytes:
        self.body.seek(0)
        return self.body.read()


class TooSlowError(LimitError):
    """The request would do as a job."""


def error_for(problem: ProblemDocument) -> LossmapError:
    kind = TooSlowError if problem.code == "too_slow" else _ERRORS.get(problem.status, LossmapError)
    return kind(problem.detail)


class Session(ABC):
    """Where a server is, and how patient to be with it. It waits only in `send`, `sleep` and `offload`."""

    def __init__(
        self, url: str, api_key: str | None, timeout: float, patience: float, progress: bool | None
    ) -> None:
        self.url = url.rstrip("/")
        self.progress = progress
        self._patience = patience
        self._extensions = {"timeout": httpx.Timeout(timeout, connect=min(10, timeout)).as_dict()}
        try:
            parsed = httpx.URL(self.url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise InputError(f"url: {url!r} is no server's address. Write it like http://127.0.0.1:8000.")
        self._headers = {"User-Agent": f"lossmap/{__version__}"}
        if key := (api_key or os.environ.get("LOSSMAP_API_KEY", "")).strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError("api_key: it has characters that no key has. Copy it again.")
            self._headers["Authorization"] = f"Bearer {key}"
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Make the pool of connections."""

    @abstractmethod
    async def send(self, request: httpx.Request) -> Reply: ...

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function that may take long."""
        return await asyncio.to_thread(work, *arguments)

    async def call(self, method: str, path: str, *, persist: bool = False, **parts: Any) -> Reply:
        """Send a request until it is answered. Every request of this client is safe to repeat.

        With `persist`, a server that is away is waited for, as one that is busy always is.
        """
        parts["headers"] = self._headers | parts.get("headers", {})
        deadline, attempt = None, 0
        while True:
            request = httpx.Request(method, self.url + path, extensions=self._extensions, **parts)
            wait = min(5.0, 0.1 * 2 ** min(attempt, 8))
            failure: LossmapError
            try:
                reply = await self.send(request)
            except httpx.TransportError as error:
                cause = str(error) or type(error).__name__
                failure = UnavailableError(
                    f"url: no answer from {request.url.netloc.decode()} ({cause}). Check the address, and "
                    "that `lossmap serve` is running there."
                )
                # A kept connection that the server has closed fails once, which means nothing.
                if not persist and (attempt or isinstance(error, httpx.TimeoutException)):
                    raise failure from None
            else:
                if reply.status < 300:
                    return reply
                failure = error_for(problem := _problem(reply))
                if reply.status not in _PASSING or problem.code == "disk_full":
                    raise failure
                if (advice := reply.headers.get("retry-after", "")).isdecimal():
                    wait = max(wait, int(advice))
            deadline = deadline or time.monotonic() + self._patience
            if time.monotonic() + wait > deadline:
                raise failure
            await self.sleep(wait * random.uniform(1, 1.5))  # Callers refused together come back apart.
            attempt += 1


def _problem(reply: Reply) -> ProblemDocument:
    try:
        return ProblemDocument.model_validate_json(reply.read())
    except ValidationError:
        cause = f"the answer was HTTP {reply.status}, not from lossmap"
        status = 503 if reply.status in _PASSING else reply.status
        detail = f"url: {cause}. Check the address and any proxy."
        return ProblemDocument(title="", status=status, code="", detail=detail)
