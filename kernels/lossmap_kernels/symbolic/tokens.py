"""Cutting the text of a formula into tokens."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lossmap_kernels.errors import InputError

_TOKEN = re.compile(
    r"(?P<space>\s+)|`(?P<quoted>[^`]+)`|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?:np|numpy|math|(?:scipy\.)?special)\.(?P<qualified>[A-Za-z][A-Za-z0-9_]*)"
    r"|(?P<name>[^\W\d][\w⁺⁻]*)|(?P<symbol>\*\*|[<>=!]=|[-+*/^(),<>−×·])|(?P<relation>[~=])"
    r"""|(?P<text>"[^"]*"|'[^']*'|“[^”]*”)|(?P<other>.)"""
)
_INDEX = re.compile(r"""\[\s*(?:`([^`]+)`|"([^"]+)"|'([^']+)'|([^][]*[^][\s]))\s*]""")
_POWER = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SUPERSCRIPTS = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+-0123456789")
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "·": "*"}  # As XOR, ^ would bind more loosely than +.


@dataclass(frozen=True)
class Token:
    kind: str
    """`number`, `power` (superscript digits), `name`, `quoted` (in backticks), `qualified` (as `np.exp`),
    `indexed` (as `top[group]`), `text` (in quotes), `symbol`, `relation` (`~` or `=`) or `other`.
    The parser joins a name, `==` and a text into a `test`."""
    text: str
    meaning: str
    """The text without backticks, quotes or a module, and with digits and symbols as Python writes them."""
    start: int
    parts: tuple[str, ...] = ()
    """Of an indexed name, what stands before the brackets and within them. Of a test, its two sides."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"model: {cause} at column {self.start + 1}. {remedy}".strip())


def tokenise(text: str, known: Collection[str] = ()) -> Iterator[Token]:
    """A word such as `area_m²` stays whole only if it is among the `known` names, whatever its case."""
    whole, start = {name.casefold() for name in known}, 0
    while start < len(text):
        token = _token_at(text, start, whole)
        if token.kind in ("name", "quoted") and (index := _INDEX.match(text, token.end)):
            stem, inside = token.meaning, index[index.lastindex or 0]
            token = Token("indexed", token.text + index[0], f"{stem}[{inside}]", start, (stem, inside))
        if token.kind != "space":
            yield token
        start = token.end


def _token_at(text: str, start: int, whole: Collection[str]) -> Token:
    found = _TOKEN.match(text, start)
    assert found and found.lastgroup
    kind, written = found.lastgroup, found[0]
    if kind in ("name", "other") and written.casefold() not in whole:
        if power := _POWER.match(text, start):
            return Token("power", power[0], power[0].translate(_SUPERSCRIPTS), start)
        word = _plain_start(written) if kind == "name" else ""
        return Token("name", word, word, start) if word else Token("other", written[0], written[0], start)
    if kind == "text":
        return Token(kind, written, written[1:-1], start)
    meaning = _SPELLINGS.get(written, written) if kind == "symbol" else found[kind]
    return Token(kind, written, meaning, start)


def _plain_start(word: str) -> str:
    """As much of a word as cannot be arithmetic: Unicode counts ², ˣ and ½ among the letters of words."""
    if word[0].isnumeric() and not word[0].isalpha():
        return ""
    return word[: next((k for k, letter in enumerate(word) if is_raised(letter)), len(word))]


def is_raised(letter: str) -> bool:
    return unicodedata.decomposition(letter).startswith("<super>")


def is_plain_name(name: str) -> bool:
    first = next(tokenise(name), None)
    return first is not None and first.kind == "name" and first.text == name
