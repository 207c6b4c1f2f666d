"""Real server processes on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

SERVE = "from lossmap_service.server import serve; serve('127.0.0.1', {port})"
IMPATIENT = "import lossmap_service.server; lossmap_service.server._GRACE_SECONDS = 0.1"
"""A prelude, for a test that stops the server during a request."""
PAUSING = """
import os, pathlib, time
from lossmap_kernels.threads import check_cancelled
from lossmap_service.jobs import saving
record, gate = saving.SavingExecution.record, pathlib.Path(os.environ["LOSSMAP_DATA_DIR"], "gate")

def record_and_pause(execution, *given):
    if gate.exists():
        execution._due = 0
    record(execution, *given)
    while gate.exists():
        check_cancelled()
        time.sleep(0.01)

saving.SavingExecution.record = record_and_pause
"""
"""A prelude. While the data folder has a file `gate`, a job saves a tile and then goes no further."""


def free_port():
    """A closed connection lingers on it, so for a minute the system gives it to nobody who asks for any."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    """The first true value of `condition()`. The time is a bound on a hang, not a measure of speed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Server:
    """A server that can be killed and started again, on the same port and data folder.

    `prelude` is Python that runs in the process first, and `env` holds `LOSSMAP_*` variables.
    """

    def __init__(self, data_dir, log, prelude="", **env):
        self.data_dir, self.prelude, self.port = Path(data_dir), prelude, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOSSMAP_")}
        self.env = inherited | {name: str(value) for name, value in env.items()}
        self.env["LOSSMAP_DATA_DIR"] = str(data_dir)
        key = self.env.get("LOSSMAP_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self._log = log

    def launch(self):
        command = [sys.executable, "-c", f"{self.prelude}\n{SERVE.format(port=self.port)}"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def start(self):
        self.launch()
        wait_for(self._is_ready)

    def _is_ready(self):
        assert self.process.poll() is None, f"the server did not start:\n{self.log}"
        try:
            return self.http.get("/healthz", timeout=1).is_success
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and give the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    @property
    def log(self):
        """Its whole lines: the last may be half written."""
        return b"".join(self._log.read_bytes().rpartition(b"\n")[:2]).decode()

    def metric(self, name, **labels):
        """The sum of the samples of that name with those labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def await_saved_tiles(self):
        return wait_for(lambda: self.metric("lossmap_job_tiles_total", source="computed"))

    def job(self, id):
        return self.http.get(f"/v1/jobs/{id}").json()

    def ended_job(self, id, seconds=60):
        return wait_for(lambda: (job := self.job(id))["status"] not in ("queued", "running") and job, seconds)


@contextmanager
def running_server(data_dir, prelude="", **env):
    """A ready `Server`, with its `url` and an `http` client: `running_server(path, LOSSMAP_API_KEY="k")`."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(data_dir, Path(folder, "server.log"), prelude, **env)
        try:
            server.start()
            yield server
        finally:
            server.http.close()
            server.stop()
