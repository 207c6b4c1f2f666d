"""Telling a slip of the fingers from another name.

Likeness is not enough: `sinc` is as near to `sinh`, and `weight` to `height`, as any misspelling is.
"""

import re
from collections.abc import Collection, Iterable

_UNIT = re.compile(r"[(\[][^(\[]*[)\]]\s*$")
_SEPARATORS = re.compile(r"[\W_]+")
_NOT_DIGITS = re.compile(r"\D+")


def function_hint(typed: str, functions: Collection[str]) -> str:
    """A sentence that suggests the one function that this can be a slip for, or nothing.

    A changed or an added letter never counts: that is how `arccot`, `logit` and `erfi` are named.
    """
    word = typed.casefold()
    if word in functions:
        return _suggestion(word)
    is_abbreviation = sum(name.startswith(word) for name in functions) > 1
    meant = [name for name in functions if _is_stumble(word, name)]
    return _suggestion(meant[0]) if len(meant) == 1 and not is_abbreviation else ""


def name_hint(typed: str, names: Iterable[str]) -> str:
    """A sentence that suggests the one column or parameter that this can be a slip for, or nothing."""
    word = bare(typed)
    meant = [name for name in names if is_slip(word, bare(name)) or _is_stumble(word, bare(name))]
    return _suggestion(meant[0]) if len(meant) == 1 else ""


def bare(name: str) -> str:
    """A name without its case, its separators or a unit in brackets: `Body mass (kg)` is `bodymass`."""
    return _SEPARATORS.sub("", _UNIT.sub("", name)).casefold() or name


def is_slip(typed: str, meant: str) -> bool:
    """Whether two `bare` names are too alike to be two names. The longer they are, the more may differ."""
    if typed == meant:
        return True
    length = max(len(typed), len(meant))
    if length < 4 or abs(len(typed) - len(meant)) > 2:
        return False
    if length == 4 or (length < 7 and typed[0] != meant[0]):  # `rate` and `date`, `height` and `weight`.
        is_near = swaps_letters(typed, meant)
    else:
        is_near = _within(typed, meant, 2 if length > 8 else 1)
    return is_near and _digits(typed) == _digits(meant)  # `dose50` is not `dose`, nor `peak1` `peak2`.


def swaps_letters(typed: str, meant: str) -> bool:
    _, typed, meant = _parted(typed, meant)
    return len(typed) > 1 and typed[1] + typed[0] + typed[2:] == meant


def _is_stumble(typed: str, meant: str) -> bool:
    """A letter doubled, swapped or dropped, which marks even a short name as a slip."""
    start, rest, meant_rest = _parted(typed, meant)
    is_doubled = start and rest == start[-1] + meant_rest
    # `gamma` is not `lgamma`, nor `exp1` `expm1`.
    is_cut = start and rest == meant_rest[1:] and typed.isalpha()
    is_near = is_doubled or (len(typed) > 2 and (is_cut or swaps_letters(typed, meant)))
    return bool(is_near) and _digits(typed) == _digits(meant)


def _within(typed: str, meant: str, slips: int) -> bool:
    """Whether so many letters changed, added, dropped or swapped turn one into the other."""
    if typed == meant or not slips:
        return typed == meant
    _, typed, meant = _parted(typed, meant)
    rests = [(typed[1:], meant[1:]), (typed[1:], meant), (typed, meant[1:])]
    if typed[:2] == meant[1::-1]:
        rests.append((typed[2:], meant[2:]))
    return any(_within(*rest, slips - 1) for rest in rests)


def _parted(typed: str, meant: str) -> tuple[str, str, str]:
    """The start that they share, and the rest of each."""
    differences = (at for at, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b)
    at = next(differences, min(len(typed), len(meant)))
    return typed[:at], typed[at:], meant[at:]


def _digits(name: str) -> str:
    return _NOT_DIGITS.sub("", name)


def _suggestion(name: str) -> str:
    return f" Did you mean {name!r}?"
