"""How to read a file, where guessing will not do."""

import codecs
import hashlib
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, Tag

from lossmap.schema.base import Name, RequestPart
from lossmap_kernels.errors import InputError

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")


def _one_sign(given: str) -> str:
    sign = _DELIMITERS.get(given, given)
    if len(sign) != 1 or not sign.isascii() or sign.isalnum() or sign in '"\r\n\0':
        raise ValueError("give one sign such as ',' or ';', or else 'tab' or 'space'")
    return sign


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Refuses codecs such as `hex`, which are not for text.
        if (known := codecs.lookup(name).name) not in _NOT_FOR_FILES:
            return known
    except (LookupError, ValueError):
        pass
    raise ValueError(f"{name!r} is no encoding. Give one such as 'utf-8' or 'cp1252'")


Ordinal = Annotated[int, Field(ge=1, lt=2**31, strict=True)]
Header = Annotated[Ordinal, Tag("<line>")] | Annotated[Literal["auto"], Tag("<auto>")] | None


class Reading(RequestPart):
    """How to read a file. What is left out is found from the file itself."""

    header: Header = "auto"
    """The line, or the row of a sheet, that holds the names, counted from 1; null if there is none."""
    delimiter: Annotated[str, AfterValidator(_one_sign)] | None = None
    """One sign, `tab`, or `space` for any run of spaces and tabs."""
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[Name, AfterValidator(_known_encoding)] | None = None
    sheet: Annotated[Name, Tag("<name>")] | Annotated[Ordinal, Tag("<place>")] | None = None
    """A workbook's sheet, by its name or by its place from 1."""

    def table_id(self, digest: str) -> str:
        """The id of the table that these options make of the file with this SHA-256."""
        options = self.model_dump_json(exclude_defaults=True)
        # Another hash, so that no file's own bytes can have the same id.
        return digest if options == "{}" else hashlib.blake2s((digest + options).encode()).hexdigest()

    def allow(self, source: str, *options: str) -> None:
        """Refuse any option but these, so that none is passed over in silence."""
        for option, field in type(self).model_fields.items():
            if option not in options and getattr(self, option) != field.default:
                raise InputError(f"read.{option}: it does not apply to {source}. Leave it out.")


AUTOMATIC = Reading.model_construct()


class _Holder(RequestPart):
    read: Reading


def parse_reading(given: object) -> Reading:
    """Options that come alone, with messages that name them as a request's do."""
    return AUTOMATIC if given is None else _Holder.parse({"read": given}).read
