"""Writing text that holds users' names and values."""

import re
import sys
from collections.abc import Iterable
from textwrap import TextWrapper

_CONTROL = re.compile(r"[\0-\t\v-\x1f\x7f-\x9f]")
_ASCII = str.maketrans({"×": "x", "±": "+/-", "…": "...", "−": "-"})
_TIED_EQUALS = "\u00a0=\u00a0"  # No line breaks between a name and its value.


def beside_headings(entries: Iterable[tuple[str, str]]) -> str:
    wrapper = TextWrapper(110, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False)
    lines = []
    for heading, text in entries:
        wrapper.initial_indent = f"{heading:<10}"
        lines.append(wrapper.fill(text.replace(" = ", _TIED_EQUALS)))
    return "\n".join(lines).replace(_TIED_EQUALS, " = ")


def write(text: str, *, error: bool = False) -> None:
    """Print with no escape sequence that a file could smuggle in, and nothing that the stream lacks."""
    stream = sys.stderr if error else sys.stdout
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    if not stream.encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream, flush=True)
