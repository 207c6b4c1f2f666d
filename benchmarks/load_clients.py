"""Many clients with mixed requests, and the server's memory: python -m benchmarks.load_clients"""

import argparse
import collections
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import orjson
import psutil

from tests.servers import running_server
from tests.service.workloads import SEVEN_CSV, line, wave

SMALL, WIDE, CURVED = map(orjson.dumps, (line(50, 50, descent=None), line(700, 700), wave(40, rows=1000)))
BUSY = {429, 503}


def visit(http, chance):
    """One of the things that clients do. Gives each reply, with the status that it should have."""
    kind = chance.choices(
        ["small", "wide", "curved", "new formula", "bad", "upload", "job", "hang up"],
        [60, 5, 10, 5, 10, 3, 3, 1],
    )[0]
    if kind in ("small", "wide", "curved"):
        body = {"small": SMALL, "wide": WIDE, "curved": CURVED}[kind]
        yield (
            http.post("/v1/landscapes", params={"format": chance.choice(["json", "npz"])}, content=body),
            200,
        )
    elif kind == "new formula":
        model = f"{chance.choice(['sin', 'tanh', 'arctan'])}(a*x + {chance.random()}) * cos(b*x)"
        yield http.post("/v1/landscapes", json=line(100, 100, model=model)), 200
    elif kind == "bad":
        yield http.post("/v1/landscapes", json=line(model="a + b*xx")), 422
    elif kind == "upload":
        content = SEVEN_CSV + f"{chance.random()},1\n".encode()
        yield (reply := http.post("/v1/datasets", files={"file": ("points.csv", content)})), 200
        if reply.is_success:
            yield http.delete(f"/v1/datasets/{reply.json()['id']}"), 204
    elif kind == "job":
        yield (reply := http.post("/v1/jobs", content=CURVED)), 202
        if reply.is_success:
            time.sleep(chance.uniform(0, 0.2))
            yield http.delete(f"/v1/jobs/{reply.json()['id']}"), 204
    else:
        with suppress(httpx.TimeoutException):
            yield http.post("/v1/landscapes", json=wave(1500, rows=1000), timeout=0.2), 200


def main(clients, seconds):
    statuses, wrong = collections.Counter(), []
    with tempfile.TemporaryDirectory() as folder, running_server(folder) as server:
        deadline = time.monotonic() + seconds

        def client(seed):
            chance = random.Random(seed)
            with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
                while time.monotonic() < deadline:
                    for reply, expected in visit(http, chance):
                        statuses[reply.status_code] += 1
                        deliberate = reply.status_code in BUSY and "retry-after" in reply.headers
                        if reply.status_code != expected and not deliberate:
                            wrong.append(reply.text)

        process, memory = psutil.Process(server.process.pid), []
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(client, seed) for seed in range(clients)]
            while time.monotonic() < deadline:
                memory.append(process.memory_info().rss / 1e6)
                time.sleep(0.25)
            for each in running:
                each.result()
        errors = server.log.count('"level":"error"')
    parts = [statistics.median(memory[len(memory) * k // 6 : len(memory) * (k + 1) // 6]) for k in range(6)]
    print(
        f"{clients} clients for {seconds} s: {statuses.total():,} replies, by status",
        dict(sorted(statuses.items())),
    )
    print(f"{len(wrong)} unexpected, {errors} errors in the log", *wrong[:3], sep="\n")
    print(
        "memory in each sixth of the run, MB:",
        *(f"{part:.0f}" for part in parts),
        f"(peak {max(memory):.0f})",
    )
    return bool(wrong or errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=60)
    sys.exit(main(**vars(parser.parse_args())))
