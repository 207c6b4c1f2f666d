"""The two clients, which differ only in how they wait."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, closing
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar
from weakref import WeakKeyDictionary, finalize

import httpx

from lossmap.client.methods import Methods
from lossmap.client.session import Reply, Result, Session

Arguments = ParamSpec("Arguments")
Kind = TypeVar("Kind", bound=Session)


class _BlockingSession(Session):
    """It never suspends, so a coroutine that uses it runs to its end with no event loop."""

    def open(self) -> None:
        self.http = httpx.Client()
        finalize(self, self.http.close)

    async def send(self, request: httpx.Request) -> Reply:
        with closing(self.http.send(request, stream=True)) as response:
            reply = Reply(response)
            for chunk in response.iter_bytes():
                reply.body.write(chunk)
        return reply

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return work(*arguments)


class _AsyncSession(Session):
    def open(self) -> None:
        self.http = httpx.AsyncClient()

    async def send(self, request: httpx.Request) -> Reply:
        await anext(_closers.setdefault(self, _closer(self.http)), None)
        async with aclosing(await self.http.send(request, stream=True)) as response:
            reply = Reply(response)
            async for chunk in response.aiter_bytes():
                reply.body.write(chunk)
        return reply


async def _closer(http: httpx.AsyncClient) -> AsyncIterator[None]:
    """A finaliser cannot await, but asyncio finishes a generator that is dropped or outlives its loop."""
    async with aclosing(http):
        while True:
            yield


# Kept apart from the sessions, or the collector would take a session's sockets along with it, unclosed.
_closers: WeakKeyDictionary[Session, AsyncIterator[None]] = WeakKeyDictionary()


def _blocking(
    method: Callable[Concatenate[Methods, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(method)
    def run(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            method(Methods(client._session), *args, **kwargs).send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("a blocking session never suspends")

    return run


class _Caller(Generic[Kind]):
    _kind: type[Kind]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 600,
        patience: float = 120,
        progress: bool | None = None,
    ) -> None:
        self._session: Kind = self._kind(url, api_key, timeout, patience, progress)


class Client(_Caller[_BlockingSession]):
    """A lossmap server, called like `lossmap.compute`. Threads may share one.

    `api_key` is `LOSSMAP_API_KEY` by default. `timeout` is the seconds to wait for an answer, and
    `patience` the seconds to keep trying a busy server. `progress` forces a job's bar on or off.
    """

    _kind = _BlockingSession

    def close(self) -> None:
        self._session.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    landscape = _blocking(Methods.landscape)
    estimate = _blocking(Methods.estimate)
    predict = _blocking(Methods.predict)
    submit = _blocking(Methods.submit)
    result = _blocking(Methods.result)
    job = _blocking(Methods.job)
    jobs = _blocking(Methods.jobs)
    cancel = _blocking(Methods.cancel)
    delete_job = _blocking(Methods.delete_job)
    upload = _blocking(Methods.upload)
    datasets = _blocking(Methods.datasets)
    delete_dataset = _blocking(Methods.delete_dataset)
    upload_checkpoint = _blocking(Methods.upload_checkpoint)
    checkpoints = _blocking(Methods.checkpoints)
    delete_checkpoint = _blocking(Methods.delete_checkpoint)
    info = _blocking(Methods.info)


class AsyncClient(_Caller[_AsyncSession], Methods):
    """`Client` for asyncio. Cancelling a task stops its computation on the server."""

    _kind = _AsyncSession
    _session: _AsyncSession

    async def close(self) -> None:
        await self._session.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
