"""Another service uses lossmap, knowing only its OpenAPI schema and plain HTTP.

It uploads a million rows, runs a job on them and reads a slice of the result.

    python examples/service_client.py http://127.0.0.1:8000

If the server wants a key, set LOSSMAP_API_KEY.
"""

import io
import os
import sys
import time
import uuid

import httpx
import numpy as np

key = os.environ.get("LOSSMAP_API_KEY")
http = httpx.Client(
    base_url=sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000",
    headers={"Authorization": f"Bearer {key}"} if key else {},
    timeout=120,
)
routes = {
    operation["operationId"]: (method, path)
    for path, operations in http.get("/openapi.json").json()["paths"].items()
    for method, operation in operations.items()
}


def call(operation, id=None, **parts):
    """Call an operation of the schema by its name, and wait as told while the server is busy."""
    method, path = routes[operation]
    for _ in range(60):
        reply = http.request(method, path.format(id=id), **parts)
        if reply.status_code not in (429, 503):
            break
        time.sleep(int(reply.headers["Retry-After"]))
    if reply.is_error:
        sys.exit(reply.json()["detail"])
    return reply.json() if reply.content else None


random = np.random.default_rng(0)
t = random.uniform(0, 5, 1_000_000)
file = io.BytesIO()
np.savez(file, t=t, y=2 * np.exp(-0.7 * t) + random.normal(0, 0.05, t.size))
dataset = call("upload_dataset", files={"file": ("decay.npz", file.getvalue())})
print(f"uploaded {dataset['rows']:,} rows as {dataset['id'][:12]}…")

request = {
    "dataset": dataset["id"],
    "model": "a*exp(-b*t)",
    "grid": [
        {"name": "a", "start": 1, "stop": 3, "num": 201},
        {"name": "b", "start": 0.2, "stop": 1.2, "num": 101},
    ],
    "descent": [],
}
# With the key, repeating the submission after a lost reply would still make one job.
job = call("submit_job", json=request, headers={"Idempotency-Key": str(uuid.uuid4())})
while job["status"] in ("queued", "running"):
    print(f"{job['status']}: {job['progress']:.0%}, about {job['seconds_left']:.1f} s left")
    time.sleep(0.2)
    job = call("get_job", job["id"])

# Every twentieth value of a, at point 50 of b.
part = call("get_result", job["id"], params={"slice": "::20,50"})
for a, loss in zip(part["axes"][0]["values"], part["loss"], strict=True):
    print(f"a = {a:.1f}  loss = {loss:.5f}")
print("best cell: a = {a:g}, b = {b:g}".format(**part["argmin"]["params"]))

call("delete_job", job["id"])
call("delete_dataset", dataset["id"])
