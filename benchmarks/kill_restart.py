"""Kill the server at random moments, and check every accepted job: python -m benchmarks.kill_restart"""

import argparse
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress

import httpx

from tests.servers import running_server
from tests.service.workloads import line, result_of, submit, wave_of

PEAK = {"model": "c*exp(-(x - a)**2/(b*b + 1))", "profile": ["c"], "polish": True, "rows": 500}


def main(rounds, seed):
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, running_server(folder) as server:
        requests = [
            line(600, 600, descent=None),
            wave_of(server, 0.3, **PEAK),
            wave_of(server, 0.5, split={"test_size": 0.2}, descent=[{"steps": 50}]),
            wave_of(server, 1.5, surface=False),
            wave_of(server, 1.5, seed=1),
        ]
        unbroken = [result_of(server, server.ended_job(submit(server, each), 600)["id"]) for each in requests]

        accepted, interrupted = {}, 0
        for number in range(rounds):
            key, kind = {"Idempotency-Key": f"round-{number}"}, chance.randrange(len(requests))
            # One kill in five lands while the job is being submitted, and one in five during the next start.
            killer = threading.Timer(chance.uniform(0, 0.03 if number % 5 == 1 else 1.5), server.kill)
            killer.start()
            with suppress(httpx.TransportError):
                accepted[submit(server, requests[kind], **key)] = kind
            killer.join()
            if number % 5 == 3:
                server.launch()
                time.sleep(chance.uniform(0, 1))
                server.kill()
            server.start()
            accepted[submit(server, requests[kind], **key)] = kind
            interrupted += bool(server.metric("lossmap_jobs", status="running"))

        lost = [id for id in accepted if server.ended_job(id, 600)["status"] != "done"]
        changed = [
            id for id, kind in accepted.items() if id not in lost and result_of(server, id) != unbroken[kind]
        ]
        extra = len(server.http.get("/v1/jobs").json()) - len(requests) - rounds
    print(f"{rounds} rounds, {interrupted} with a job to go on with: {len(accepted)} jobs accepted,", end=" ")
    print(f"{len(lost)} lost, {len(changed)} changed, {extra} made twice")
    return bool(lost or changed or extra)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(main(**vars(parser.parse_args())))
