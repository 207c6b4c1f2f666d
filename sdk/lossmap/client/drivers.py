"""The two clients, which differ only in how they wait for the errands of a method."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar
from weakref import WeakKeyDictionary, finalize

import httpx

from lossmap.client import methods
from lossmap.client.session import Errand, Errands, RefusedError, Reply, Session

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
_Routine = Callable[Concatenate[Session, Arguments], Errands[Result]]


@dataclass
class _Cursor:
    """A place in a method. What goes wrong in an errand, Ctrl-C included, is raised inside the method."""

    errands: Errands[Any]
    outcome: Any = None
    error: BaseException | None = None

    def advance(self) -> Errand | None:
        """The next errand, or None once the method has ended with its result in `outcome`."""
        error, self.error = self.error, None
        try:
            return self.errands.send(self.outcome) if error is None else self.errands.throw(error)
        except StopIteration as end:
            self.outcome = end.value
            return None
        except RefusedError as refusal:
            raise refusal.public() from None


def _blocking(errands: _Routine[Arguments, Result]) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(errands)
    def method(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        cursor = _Cursor(errands(client._session, *args, **kwargs))
        while (errand := cursor.advance()) is not None:
            try:
                cursor.outcome = client._run(errand)
            except BaseException as error:
                cursor.error = error
        return cursor.outcome

    return method


def _awaitable(
    errands: _Routine[Arguments, Result],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(errands)
    async def method(client: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        cursor = _Cursor(errands(client._session, *args, **kwargs))
        while (errand := cursor.advance()) is not None:
            try:
                cursor.outcome = await client._run(errand)
            except BaseException as error:
                cursor.error = error
        return cursor.outcome

    return method


class _Caller(Generic[Http]):
    _open: Callable[[], Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 600,
        patience: float = 120,
        progress: bool | None = None,
    ) -> None:
        self._session = Session(url, api_key, timeout, patience, progress)
        self._http: Http = self._open()


class Client(_Caller[httpx.Client]):
    """A lossmap server, called like `lossmap.compute`. Threads may share one.

    `api_key` is `LOSSMAP_API_KEY` by default. `timeout` is the seconds to wait for an answer, and
    `patience` the seconds to keep trying a busy server. `progress` forces a job's bar on or off.
    """

    def _open(self) -> httpx.Client:
        http = httpx.Client()
        finalize(self, http.close)
        return http

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, errand: Errand) -> Any:
        if isinstance(errand, httpx.Request):
            with closing(self._http.send(errand, stream=True)) as response:
                reply = Reply(response)
                for chunk in response.iter_bytes():
                    reply.body.write(chunk)
            return reply
        return errand() if callable(errand) else time.sleep(errand)

    landscape = _blocking(methods.landscape)
    estimate = _blocking(methods.estimate)
    predict = _blocking(methods.predict)
    submit = _blocking(methods.submit)
    result = _blocking(methods.result)
    job = _blocking(methods.job)
    jobs = _blocking(methods.jobs)
    cancel = _blocking(methods.cancel)
    delete_job = _blocking(methods.delete_job)
    upload = _blocking(methods.upload)
    datasets = _blocking(methods.datasets)
    delete_dataset = _blocking(methods.delete_dataset)
    upload_checkpoint = _blocking(methods.upload_checkpoint)
    checkpoints = _blocking(methods.checkpoints)
    delete_checkpoint = _blocking(methods.delete_checkpoint)
    info = _blocking(methods.info)


async def _closer(http: httpx.AsyncClient) -> AsyncIterator[None]:
    """A finaliser cannot await, but asyncio finishes a generator that is dropped or outlives its loop."""
    async with aclosing(http):
        while True:
            yield


# Kept apart from the clients, or the collector would take a client's sockets along with it, unclosed.
_closers: WeakKeyDictionary["AsyncClient", AsyncIterator[None]] = WeakKeyDictionary()


class AsyncClient(_Caller[httpx.AsyncClient]):
    """`Client` for asyncio. Cancelling a task stops its computation on the server."""

    _open = httpx.AsyncClient

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _run(self, errand: Errand) -> Any:
        if isinstance(errand, httpx.Request):
            await anext(_closers.setdefault(self, _closer(self._http)), None)
            async with aclosing(await self._http.send(errand, stream=True)) as response:
                reply = Reply(response)
                async for chunk in response.aiter_bytes():
                    reply.body.write(chunk)
            return reply
        return await (asyncio.to_thread(errand) if callable(errand) else asyncio.sleep(errand))

    landscape = _awaitable(methods.landscape)
    estimate = _awaitable(methods.estimate)
    predict = _awaitable(methods.predict)
    submit = _awaitable(methods.submit)
    result = _awaitable(methods.result)
    job = _awaitable(methods.job)
    jobs = _awaitable(methods.jobs)
    cancel = _awaitable(methods.cancel)
    delete_job = _awaitable(methods.delete_job)
    upload = _awaitable(methods.upload)
    datasets = _awaitable(methods.datasets)
    delete_dataset = _awaitable(methods.delete_dataset)
    upload_checkpoint = _awaitable(methods.upload_checkpoint)
    checkpoints = _awaitable(methods.checkpoints)
    delete_checkpoint = _awaitable(methods.delete_checkpoint)
    info = _awaitable(methods.info)
