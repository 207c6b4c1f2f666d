"""Serving the application until a signal stops it."""

import gc
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import closing, suppress

import uvicorn

from lossmap import InputError, LossmapError
from lossmap.engine.computation import Computation
from lossmap.schema.request import EXAMPLE, Request
from lossmap.tables import as_table
from lossmap_kernels.sweep import Execution
from lossmap_service.app import create_app
from lossmap_service.connections import watchful_protocol
from lossmap_service.logs import event, log_to_stderr
from lossmap_service.service import Service
from lossmap_service.settings import ServiceSettings

_GRACE_SECONDS = 5
"""How long requests may go on after SIGTERM. Docker and systemd allow ten seconds or more."""


class _Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=watchful_protocol(service.settings.max_stall_seconds),
            ws="none",
            lifespan="off",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        event("stopping")
        self._service.stop()
        await super().shutdown(sockets)


def serve(host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve with the environment's settings until SIGTERM or Ctrl-C, after which the process ends."""
    settings = ServiceSettings.from_environment()
    log_to_stderr(settings.log_level)
    with closing(Service(settings, host)) as service, _listen(host, port) as listener:
        server = _Server(service)
        # Uvicorn raises the signal again once it has stopped, which would cut the closing short.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        _tune_process(service)
        service.start()
        _announce(service, host, listener.getsockname()[1])
        server.run([listener])
    event("stopped")
    # A thread may be inside a library that cannot be interrupted, and Python would wait for it.
    deadline = threading.Timer(1, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        remedy = "Choose another --host or --port."
        raise LossmapError(f"cannot listen on {host}, port {port}: {error}. {remedy}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Or a caller whose machine has vanished would hold its request's memory for ever.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener


def _tune_process(service: Service) -> None:
    # Uploads are spooled where they will be stored: the system's temporary folder may be in memory.
    tempfile.tempdir = str(service.folder.scratch)
    # A small request takes the GIL dozens of times, and would wait 5 ms for each behind a busy job.
    sys.setswitchinterval(0.0005)
    # The first caller does not pay for imports and schemas.
    with suppress(InputError):  # Limits may be set below even this.
        request = Request.parse(EXAMPLE)
        table = as_table(request.data, service.settings)
        Computation(request, service.uploads.sources(table)).run(Execution()).to_json()
    # A full collection stops every thread, for as long as it takes to visit what was imported.
    gc.freeze()


def _announce(service: Service, host: str, port: int) -> None:
    host = socket.gethostname() if host in ("", "0.0.0.0", "::") else host  # No browser opens a wildcard.
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    event("listening", url=url, data_dir=str(service.folder.path))
    print(f"lossmap is serving at {url} (the API reference is at {url}/docs)", flush=True)
    if service.guard.key_file:
        print(f"API key: {service.guard.key} (kept in {service.guard.key_file})", flush=True)
