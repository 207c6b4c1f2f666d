"""What the explorer needs of the server, without a browser."""

import re

import pytest


def test_a_formula_is_split_into_parameters_and_columns(server):
    body = {"model": "k*exp(-`decay rate`*Time) + c", "columns": ["Time", "y", "unused"]}
    reply = server.http.post("/v1/formulas", json=body)
    assert reply.json() == {"parameters": ["k", "decay rate", "c"], "columns": ["Time"]}


def test_with_no_columns_given_every_name_is_a_parameter(server):
    reply = server.http.post("/v1/formulas", json={"model": "a*exp(-b*t)"})
    assert reply.json() == {"parameters": ["a", "b", "t"], "columns": []}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"model": "Z = a*e^(-x²/π)"}, {"parameters": ["a"], "columns": ["x"], "target": "z"}),
        ({"model": "linear"}, {"parameters": ["intercept", "w_x", "w_z"], "columns": ["x", "z"]}),
        ({"model": "logistic", "features": ["y"]}, {"parameters": ["intercept", "w_y"], "columns": ["y"]}),
    ],
)
def test_targets_and_kinds_are_described(server, fields, expected):
    assert server.http.post("/v1/formulas", json={"columns": ["x", "y", "z"], **fields}).json() == expected


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"model": "z ~ a*x", "columns": ["x", "y"]}, "model"),
        ({"model": "a*hieght", "columns": ["height", "y"]}, "model"),
        ({"model": "a*exp(-b*t)", "columns": ["x", "y"]}, "model"),
        ({"model": "exponential", "columns": ["x", "y"]}, "model"),
        ({"model": "a*e^x + e", "columns": ["x", "y"]}, "model"),
        ({"model": "a*e^x + e", "columns": ["x", "y"], "exact": True}, "model"),
        ({"model": "a[g]*x", "columns": ["x", "g"]}, "model"),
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


def suggestions(server, model, columns):
    body = {"model": model, "columns": [*columns.split(), "y"], "exact": True}
    found = server.http.post("/v1/formulas", json=body).json().get("suggestions", [])
    return [(each["name"], each["likely"], each["model"]) for each in found]


@pytest.mark.parametrize(
    ("model", "columns", "expected"),
    [
        ("k*exp(-r*t) + c", "t A B C", [("c", False, "k*exp(-r*t) + C")]),
        ("a + b*x", "X", [("x", True, "a + b*X")]),
        ("a*t + b*time", "t Time", [("time", True, "a*t + b*Time")]),
        ("a*x + b*hieght²", "x height", [("hieght", True, "a*x + b*height²")]),
        ("a*x + b*tt", "x t", [("tt", True, "a*x + b*t")]),
        ("a*Time + b*Tme^2", "Time", [("Tme", False, "a*Time + b*Time^2")]),
        ("a*x + b*Tine", "x Time", [("Tine", False, "a*x + b*Time")]),
        ("a*exp(-b*t) + t", "Time(s)", [("t", True, "a*exp(-b*`Time(s)`) + `Time(s)`")]),
        ("a*x + b*sign(x) + sign", "x Sign", [("sign", True, "a*x + b*sign(x) + Sign")]),
        ("amp*exp(-rate*date) + Y", "date", []),
        ("w0*weight + w1*height", "height weight", []),
    ],
)
def test_near_matches_are_parameters_with_a_suggestion(server, model, columns, expected):
    assert suggestions(server, model, columns) == expected


def test_the_data_shows_the_parameters_of_groups(server):
    data = {"arm": ["b", "a", "c"], "x": [1, 2, None], "y": [1, 2, 3]}
    reply = server.http.post("/v1/formulas", json={"model": "top[arm] + k*x", "data": data}).json()
    assert reply["parameters"] == ["k", "top[a]", "top[b]"]
    assert reply["groups"] == {"top": ["top[a]", "top[b]"]}


def test_the_page_and_all_it_loads_come_from_this_server(server):
    page = server.http.get("/")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert "static/plotly/plotly.min.js" in links
    for link in links:
        assert ":" not in link
        assert server.http.get(link).status_code == 200, link
