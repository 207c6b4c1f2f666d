"""Small requests during a long job, and how soon it is cancelled: python -m benchmarks.load_fairness"""

import argparse
import tempfile
import time

import numpy as np

from tests.servers import running_server, wait_for
from tests.service.workloads import axis, endless, line, submit, wave

NETWORK = {
    "kind": "network",
    "layers": [{"units": 64, "activation": "tanh"}, {"units": 1}],
    "train": {"epochs": 50_000, "batch_size": 32},
}
JOBS = {
    "no job": None,
    "tiles": endless(),
    "a profile": wave(3000, model="sin(a*x + b*c)*exp(c*x)", profile=["c"], surface=False),
    "basins": wave(1000, basins={"learning_rate": 1e-3, "steps": 1000}),
    "descent": wave(2, rows=20_000, descent=[{"learning_rate": 1e-4, "steps": 10**7}]),
    "training": wave(2, model=NETWORK, grid=[axis("alpha", -1, 1, 3)]),
}


def main(requests):
    small = line(50, 50, descent=None)
    with tempfile.TemporaryDirectory() as folder, running_server(folder) as server:
        for name, request in JOBS.items():
            if request:
                job = submit(server, request)
                wait_for(lambda job=job: server.job(job)["status"] == "running")
            times = []
            for _ in range(requests):
                time.sleep(0.002)
                times.append(server.http.post("/v1/landscapes", json=small).raise_for_status().elapsed)
            median, p99 = np.percentile([1e3 * each.total_seconds() for each in times], [50, 99])
            print(f"during {name}: median {median:.1f} ms, p99 {p99:.1f} ms", end="")
            if request:
                assert server.job(job)["status"] == "running"
                began = time.perf_counter()
                server.http.post(f"/v1/jobs/{job}/cancel")
                # Its files go once its thread has stopped.
                wait_for(lambda job=job: not (server.data_dir / "jobs" / job).exists())
                print(f"; stopped {time.perf_counter() - began:.2f} s after a cancel", end="")
            print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    main(**vars(parser.parse_args()))
