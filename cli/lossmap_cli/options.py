"""From the text of options to request fields. The request's schema checks the values."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lossmap import InputError
from lossmap.schema.request import Request, expand_kind

_AXIS_FORMS = "Write a=START:STOP:NUM, a=START:STOP:NUM:log, a=1,2,5, a=auto:NUM, or the name alone."


def read_request(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"--request: cannot open {str(path)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"--request: {str(path)!r} is not valid JSON ({error}). Correct it.") from None
    if not isinstance(fields, dict):
        raise InputError(f'--request: {str(path)!r} must hold an object, such as {{"loss": "mae"}}.')
    # Refused here, since `compute` has keywords that are no fields of a request.
    Request.parse({name: value for name, value in fields.items() if name not in Request.model_fields})
    return fields


def request_fields(**options: Any) -> dict[str, Any]:
    """The fields for the options that were given."""
    parsers: dict[str, Callable[[Any], Any]] = {
        "grid": lambda texts: [_axis(text) for text in texts],
        "fixed": lambda texts: _values("--fixed", texts),
        "guess": lambda texts: _values("--guess", texts),
        "profile": _items,
        "loss": lambda text: _settings("--loss", text, "name"),
        "split": lambda text: _settings("--split", text, "test_size"),
        "basins": lambda text: _settings("--basins", text, "optimizer"),
        "descent": lambda texts: (
            [] if texts == ["none"] else [_settings("--descent", text, "optimizer") for text in texts]
        ),
    }
    given = {name: value for name, value in options.items() if value not in (None, [])}
    return {name: parsers[name](value) if name in parsers else value for name, value in given.items()}


def model(text: str | None, features: list[str] | None, requested: Any) -> Any:
    """The model of `--model`, else of the request file, with `--features`."""
    chosen = expand_kind(requested if text is None else text)
    if not features:
        return chosen
    if not isinstance(chosen, dict | None):
        raise InputError("--features: a formula names its own columns. Leave it out, or use --model linear.")
    return {"kind": "linear", **(chosen or {}), "features": _items(features)}


def _items(texts: list[str]) -> list[str]:
    """The items of an option that may be repeated, or list several with commas."""
    return [item.strip() for text in texts for item in text.split(",")]


def _number(option: str, text: str, remedy: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option}: {text!r} is not a number. {remedy}") from None


def _axis(text: str) -> dict[str, Any]:
    name, equals, form = (part.strip() for part in text.rpartition("="))
    option = f"--grid {text}"
    if not equals:
        if ":" in form or "," in form:
            raise InputError(f"{option}: this is not one axis with a name. {_AXIS_FORMS}")
        return {"name": form}
    parts = [part.strip() for part in form.split(":")]
    axis: dict[str, Any] = {"name": name}
    if parts[-1] in ("log", "linear") and len(parts) > 1:
        axis["scale"] = parts.pop()
    if parts[0] == "auto" and len(parts) <= 2:
        return axis | {"num": _number(option, parts[1], _AXIS_FORMS) if parts[1:] else None}
    if len(parts) == 1:
        return axis | {"values": [_number(option, item, _AXIS_FORMS) for item in _items(parts)]}
    if len(parts) != 3:
        raise InputError(f"{option}: a range has a start, a stop and a number of points. {_AXIS_FORMS}")
    start, stop, num = (_number(option, part, _AXIS_FORMS) for part in parts)
    return axis | {"start": start, "stop": stop, "num": num}


def _put(option: str, found: dict[str, Any], name: str, value: Any) -> None:
    if name in found:
        raise InputError(f"{option}: {name!r} is given twice. Give it once.")
    found[name] = value


def _values(option: str, texts: list[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    for item in _items(texts):
        name, _, value = item.rpartition("=")
        if not name:
            raise InputError(f"{option}: {item!r} is not of the form NAME=VALUE. Write it like c=0.1.")
        _put(option, found, name.strip(), _number(f"{option} {item}", value, "Write it like c=0.1."))
    return found


def _settings(option: str, text: str, first: str) -> dict[str, Any]:
    """`adam,steps=50,betas=0.9:0.99,start.a=1` as an object. A leading bare word is the field `first`."""
    found: dict[str, Any] = {}
    starts = []
    for place, item in enumerate(_items([text])):
        name, equals, value = (part.strip() for part in item.rpartition("="))
        if not equals and place:
            raise InputError(f"{option}: {item!r} is not of the form SETTING=VALUE. Name the setting.")
        if name.startswith("start."):
            starts.append(item.removeprefix("start."))
        else:
            _put(option, found, name.replace("-", "_") or first, value.split(":") if ":" in value else value)
    if starts:
        _put(option, found, "start", _values(option, starts))
    return found
