"""From the text of options to request fields. The request's schema checks the values."""

import json
import re
from collections.abc import Callable
from math import erf, sqrt
from pathlib import Path
from typing import Any

from lossmap import InputError
from lossmap.schema.request import Request, expand_kind

_AXIS_FORMS = "Write a=START:STOP:NUM, a=START:STOP:NUM:log, a=1,2,5, a=auto:NUM, or the name alone."
_BOUNDS_FORMS = "Write a=0:5, a=0: or a=:5."
_GROUP = re.compile(r"\[[^\]]*\]")
_NAMED_LOSS = re.compile(r"(?!.*\bprediction\b)[\w\s-]*([,=].*)?", re.DOTALL)
_SHRINKAGE = re.compile(r"\s*l[12]\s*=[^=]")
_BARE_WORDS = {
    "loss": "name",
    "split": "test_size",
    "basins": "optimizer",
    "directions": "kind",
    "curvature": "top",
}
"""The options that are lists of settings, and which setting a leading bare word is."""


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
    given = {name: value for name, value in options.items() if value not in (None, [])}
    return {name: _field(name, value) for name, value in given.items()}


def _field(name: str, given: Any) -> Any:
    """`given` is a text, or a list of them for an option that may be repeated."""
    option = f"--{name}"
    match name:
        case "grid":
            return [_axis(text) for text in given]
        case "fixed" | "guess":
            return _assignments(option, given, _value)
        case "bounds":
            return _assignments(option, given, _ends)
        case "profile":
            return "rest" if _items(given) == ["rest"] else _items(given)
        case "read":
            return _reading(given)
        case "loss" if not _NAMED_LOSS.fullmatch(given):
            return {"formula": given.removeprefix("formula=")}
        case "penalty" if _SHRINKAGE.match(given):
            return _assignments(option, [given], _value)
        case "derived":
            return _named_texts(option, given, "NAME=FORMULA")
        case "intervals":
            return given == "true" if given in ("true", "false") else _probability(option, given)
        case "levels":
            return [_probability(option, item) for item in _items(given)]
        case "descent":
            return [] if given == ["none"] else [_settings(option, text, "optimizer") for text in given]
    return _settings(option, given, _BARE_WORDS[name]) if name in _BARE_WORDS else given


def model(text: str | None, features: list[str] | None, requested: Any) -> Any:
    """The model of `--model`, else of the request file, with `--features`."""
    chosen = expand_kind(requested if text is None else text)
    if not features:
        return chosen
    if not isinstance(chosen, dict | None):
        raise InputError("--features: a formula names its own columns. Leave it out, or use --model linear.")
    return {"kind": "linear", **(chosen or {}), "features": _items(features)}


def plot_options(texts: list[str]) -> dict[str, Any]:
    """A title may hold commas, so it has its option to itself."""
    items = [item for text in texts for item in ([text] if text.startswith("title=") else _items([text]))]
    return _named_texts("--plot-option", items, "NAME=VALUE")


def _split(text: str, mark: str) -> list[str]:
    """At each mark that is not in a group's brackets, as that of `top[a, b]` is."""
    masked = _GROUP.sub(lambda group: "_" * len(group[0]), text)
    cuts = [place for place, letter in enumerate(masked) if letter == mark]
    return [text[start + 1 : stop] for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _items(texts: list[str]) -> list[str]:
    """The items of an option that may be repeated, or list several with commas."""
    return [item.strip() for text in texts for item in _split(text, ",")]


def _number(option: str, text: str, remedy: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option}: {text!r} is not a number. {remedy}") from None


def _axis(text: str) -> dict[str, Any]:
    *before, form = _split(text, "=")
    name, form, option = "=".join(before).strip(), form.strip(), f"--grid {text}"
    if not before:
        if re.search("[:,]", _GROUP.sub("", form)):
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


def _assignments(option: str, texts: list[str], read: Callable[[str, str], Any]) -> dict[str, Any]:
    """Items such as `c=0.1`. `read` takes the words for an item in a message, and the text of its value."""
    found: dict[str, Any] = {}
    for item in _items(texts):
        name, _, value = item.rpartition("=")
        if not name:
            raise InputError(f"{option}: {item!r} is not of the form NAME=VALUE. Put a name and = before it.")
        _put(option, found, name.strip(), read(f"{option} {item}", value))
    return found


def _value(option: str, text: str) -> float:
    return _number(option, text, "Write it like c=0.1.")


def _ends(option: str, text: str) -> list[float | None]:
    if text.count(":") != 1:
        raise InputError(f"{option}: this is not of the form NAME=LOW:HIGH. {_BOUNDS_FORMS}")
    return [_number(option, end, _BOUNDS_FORMS) if end.strip() else None for end in text.split(":")]


def _named_texts(option: str, texts: list[str], form: str) -> dict[str, str]:
    """Each text is one name, and all that follows its first equals sign."""
    found: dict[str, str] = {}
    for text in texts:
        name, *rest = _split(text, "=")
        if not (name.strip() and rest):
            raise InputError(f"{option}: {text!r} is not of the form {form}. Put a name and = before it.")
        _put(option, found, name.strip(), "=".join(rest).strip())
    return found


def _reading(texts: list[str]) -> dict[str, Any]:
    """A value may be a comma, so each has its option to itself."""
    found: dict[str, Any] = {}
    for text in texts:
        name, _, value = text.partition("=")
        _put("--read", found, name, value)
    if (header := found.get("header", "")).isdecimal():
        found["header"] = int(header[:20])
    elif header in ("none", "null"):
        found["header"] = None
    return found


def _probability(option: str, text: str) -> float:
    remedy = "Write it like 0.95, 95% or 2sigma."
    amount = _number(option, re.sub("(%|sigma|σ)$", "", text), remedy)
    if text.endswith(("sigma", "σ")):
        amount = erf(amount / sqrt(2))
    elif text.endswith("%"):
        amount = float(f"{amount / 100:.15g}")
    if not 0 < amount < 1:
        raise InputError(f"{option}: {text!r} is not a probability between 0 and 1. {remedy}")
    return amount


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
        _put(option, found, "start", _assignments(option, starts, _value))
    return found
