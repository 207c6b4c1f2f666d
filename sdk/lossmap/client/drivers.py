"""The two clients, which differ only in how they wait for the steps of a plan."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, closing
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar
from weakref import WeakKeyDictionary, finalize

import httpx

from lossmap.client import plans
from lossmap.client.session import Plan, RefusedError, Reply, Session, Step

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Cursor:
    """A place in a plan. What goes wrong in a step, Ctrl-C included, is raised inside the plan."""

    def __init__(self, plan: Plan[Any]) -> None:
        self._plan = plan
        self.outcome: Any = None
        self.error: BaseException | None = None

    def advance(self) -> Step | None:
        """The next step, or None once the plan has ended with its result in `outcome`."""
        error, self.error = self.error, None
        try:
            return self._plan.send(self.outcome) if error is None else self._plan.throw(error)
        except StopIteration as end:
            self.outcome = end.value
            return None
        except RefusedError as refusal:
            raise refusal.public() from None


def _blocking(
    plan: Callable[Concatenate[Session, Arguments], Plan[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(plan)
    def method(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        cursor = _Cursor(plan(client._session, *args, **kwargs))
        while (step := cursor.advance()) is not None:
            try:
                cursor.outcome = client._take(step)
            except BaseException as error:
                cursor.error = error
        return cursor.outcome

    return method


def _awaitable(
    plan: Callable[Concatenate[Session, Arguments], Plan[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(plan)
    async def method(client: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        cursor = _Cursor(plan(client._session, *args, **kwargs))
        while (step := cursor.advance()) is not None:
            try:
                cursor.outcome = await client._take(step)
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

    def _take(self, step: Step) -> Any:
        if isinstance(step, httpx.Request):
            with closing(self._http.send(step, stream=True)) as response:
                reply = Reply(response)
                for chunk in response.iter_bytes():
                    reply.body.write(chunk)
            return reply
        return step() if callable(step) else time.sleep(step)

    landscape = _blocking(plans.landscape)
    estimate = _blocking(plans.estimate)
    predict = _blocking(plans.predict)
    submit = _blocking(plans.submit)
    result = _blocking(plans.result)
    job = _blocking(plans.job)
    jobs = _blocking(plans.jobs)
    cancel = _blocking(plans.cancel)
    delete_job = _blocking(plans.delete_job)
    upload = _blocking(plans.upload)
    datasets = _blocking(plans.datasets)
    delete_dataset = _blocking(plans.delete_dataset)
    upload_checkpoint = _blocking(plans.upload_checkpoint)
    checkpoints = _blocking(plans.checkpoints)
    delete_checkpoint = _blocking(plans.delete_checkpoint)
    info = _blocking(plans.info)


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

    async def _take(self, step: Step) -> Any:
        if isinstance(step, httpx.Request):
            await anext(_closers.setdefault(self, _closer(self._http)), None)
            async with aclosing(await self._http.send(step, stream=True)) as response:
                reply = Reply(response)
                async for chunk in response.aiter_bytes():
                    reply.body.write(chunk)
            return reply
        return await (asyncio.to_thread(step) if callable(step) else asyncio.sleep(step))

    landscape = _awaitable(plans.landscape)
    estimate = _awaitable(plans.estimate)
    predict = _awaitable(plans.predict)
    submit = _awaitable(plans.submit)
    result = _awaitable(plans.result)
    job = _awaitable(plans.job)
    jobs = _awaitable(plans.jobs)
    cancel = _awaitable(plans.cancel)
    delete_job = _awaitable(plans.delete_job)
    upload = _awaitable(plans.upload)
    datasets = _awaitable(plans.datasets)
    delete_dataset = _awaitable(plans.delete_dataset)
    upload_checkpoint = _awaitable(plans.upload_checkpoint)
    checkpoints = _awaitable(plans.checkpoints)
    delete_checkpoint = _awaitable(plans.delete_checkpoint)
    info = _awaitable(plans.info)
