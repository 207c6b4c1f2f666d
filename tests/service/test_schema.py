import copy
import random
import subprocess
import sys

import jsonschema_rs
import pytest

from tests.servers import running_server
from tests.service.workloads import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_real_requests_and_replies_fit_the_schema(server, kind):
    components = server.http.get("/openapi.json").json()["components"]
    request = {name: value for name, value in KINDS[kind].items() if value is not None}
    reply = server.http.post("/v1/landscapes", json=request).json()
    for name, value in (("Request", request), ("Landscape", reply)):
        jsonschema_rs.validate({"$ref": f"#/components/schemas/{name}", "components": components}, value)


def test_schemathesis_finds_no_error_and_no_undocumented_reply(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance,response_headers_conformance"
    with running_server(tmp_path / "data", LOSSMAP_MAX_REQUEST_SECONDS=1) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = f"--checks {checks} --seed 1 --max-examples 10 --phases examples,fuzzing"
        options += " --request-timeout 60 --suppress-health-check too_slow"
        run = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert server.metric("lossmap_requests_total") > 100


ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    2,
    0.5,
    1e-320,
    1e308,
    -1e308,
    2**63,
    10**30,
    "",
    "a",
    "x",
    "\x00",
    [],
    [[]],
    {},
]


def places(value):
    """Each container inside a request, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("kind", KINDS)
def test_a_good_request_with_odd_values_never_gives_a_server_error(server, kind, count=25):
    """Few of the requests that Schemathesis makes up get past the first checks. These do."""
    chance, statuses = random.Random(kind), []
    for _ in range(count):
        request = copy.deepcopy(KINDS[kind])
        for container, key in chance.sample(list(places(request)), chance.choice([1, 1, 2])):
            container[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        statuses.append(server.http.post("/v1/landscapes", json=request).status_code)
        assert statuses[-1] in (200, 413, 422), request
    assert statuses.count(200) >= 2, "too few got past the checks"
