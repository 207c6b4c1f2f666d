"""Writing text that holds users' names and values."""

import re
import sys

_CONTROL = re.compile(r"[\0-\t\v-\x1f\x7f-\x9f]")
_ASCII = str.maketrans({"×": "x", "±": "+/-", "…": "...", "−": "-", "χ": "chi", "²": "2"})


def write(text: str, *, error: bool = False) -> None:
    """Print with no escape sequence that a file could smuggle in, and nothing that the stream lacks."""
    stream = sys.stderr if error else sys.stdout
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    if not stream.encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream, flush=True)
