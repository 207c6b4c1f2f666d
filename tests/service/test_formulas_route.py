"""What the explorer needs of the server, without a browser."""

import re

import pytest


def test_a_formula_is_split_into_parameters_and_columns(server):
    body = {"model": "k*exp(-`decay rate`*Time) + c", "columns": ["Time", "y", "unused"]}
    reply = server.http.post("/v1/formulas", json=body)
    assert reply.json() == {"parameters": ["k", "decay rate", "c"], "columns": ["Time"]}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"model": "a +"}, "model"),
        ({}, "model"),
        ({"model": "a", "columns": "x"}, "columns"),
        ([], "request"),
    ],
)
def test_a_bad_formula_request_names_its_field(server, body, field):
    reply = server.http.post("/v1/formulas", json=body)
    assert reply.status_code == 422
    assert reply.json()["detail"].startswith(f"{field}: ")


def test_the_page_and_all_it_loads_come_from_this_server(server):
    page = server.http.get("/")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert "static/plotly/plotly.min.js" in links
    for link in links:
        assert ":" not in link
        assert server.http.get(link).status_code == 200, link
