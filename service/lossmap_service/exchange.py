"""What surrounds every request: its id, the guard, timing, errors, the log line and the metrics."""

import asyncio
import gc
import random
import re
import traceback
from dataclasses import dataclass
from time import perf_counter

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lossmap_kernels.claims import granted_by
from lossmap_service.lanes import Result, Steps
from lossmap_service.logs import event
from lossmap_service.memory import Claim
from lossmap_service.problems import problem, problem_for, problem_reply
from lossmap_service.service import STOPPING, Service

_COLLECT_BYTES = 32 << 20
_PLAIN_ID = re.compile(rb"[\w.:-]{1,100}")


class Exchange:
    """One request, from its first byte to its reply's last."""

    def __init__(self, service: Service, receive: Receive) -> None:
        self.service = service
        self.memory = Claim(service.memory)
        self.files: list[UploadFile] = []
        """To close at the end."""
        self._receive = receive
        self._began = self._lapped = perf_counter()
        self._laps: dict[str, float] = {}

    @staticmethod
    def of(request: Request) -> "Exchange":
        return request.scope["lossmap"]

    async def run(self, steps: Steps[Result]) -> Result:
        with granted_by(self.memory.add):
            return await self.service.lanes.run(steps, self._receive)

    def lap(self, phase: str) -> None:
        """Put the time since the last lap down to this phase."""
        now = perf_counter()
        self._laps[phase] = self._laps.get(phase, 0) + now - self._lapped
        self._lapped = now

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    def close(self) -> None:
        if self.memory.size > _COLLECT_BYTES:
            # The collector goes by the count of objects, not their size: a surface caught in a cycle, as
            # by a reply that was cut off, could stay long after its claim has been given to another.
            asyncio.get_running_loop().call_soon(gc.collect)
        self.memory.release()
        for upload in self.files:
            upload.file.close()

    def server_timing(self) -> bytes:
        laps = (*self._laps.items(), ("total", self.seconds))
        return ", ".join(f"{phase};dur={seconds * 1000:.2f}" for phase, seconds in laps).encode()


@dataclass
class ExchangeMiddleware:
    """Plain ASGI, since Starlette's `BaseHTTPMiddleware` costs more than a small landscape does."""

    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        exchange = scope["lossmap"] = Exchange(self.service, receive)
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id = given.decode() if _PLAIN_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        status = 0

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"server-timing", exchange.server_timing()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            self.service.guard.check(scope["path"], headers)
            await self.app(scope, receive, stamp)
        except asyncio.CancelledError:  # The server is stopping, and the grace has run out.
            if not status:
                await problem_reply(problem(503, "unavailable", STOPPING))(scope, receive, stamp)
        except Exception as error:
            found = problem_for(error)
            if found.status == 500:
                event("error", error, request_id=request_id)
            # The frames hold the request's arrays in a cycle, which would wait for the collector.
            traceback.clear_frames(error.__traceback__)
            if not status:
                await problem_reply(found)(scope, receive, stamp)
        finally:
            exchange.close()
            method, seconds = scope["method"], exchange.seconds
            route = getattr(scope.get("route"), "path", "other")
            self.service.metrics.count_request(method, route, status, seconds)
            asked = {"request_id": request_id, "method": method, "path": scope["path"][:200]}
            event("request", **asked, status=status, seconds=round(seconds, 5))
