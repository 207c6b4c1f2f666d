"""One reader for every kind of file, which goes by the content and not by the name."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from lossmap.schema.reading import AUTOMATIC, Reading
from lossmap.settings import Settings
from lossmap.tables.binary import read_arrays, read_parquet
from lossmap.tables.records import read_json
from lossmap.tables.table import Table, check_unpacked
from lossmap_kernels.errors import InputError, LossmapError, require
from lossmap_kernels.threads import check_cancelled

_Stream = IO[bytes] | gzip.GzipFile
_HEAD = 1 << 16
# What spreadsheets save. With every encoding on offer, a lone `µm` or `°C` is taken for a rare one.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_ENCODINGS = [*_UNICODE, "cp1250", "cp1251", "cp1252", "cp932", "gb18030"]
_FORMATS = "Save the table as CSV, TSV, xlsx, Parquet, npz or JSON."
_BEYOND_ASCII = re.compile(rb"[^\x01-\x7f]")  # Zeros count, for UTF-16.
_BINARY = re.compile("[\0-\b\x0e-\x1f]")
_JSON = re.compile(r'(\s*+(```|//|#).*+)*+\s*+(\{\s*["}]|\[\s*[\[\]{"]|\[\s*-?\d)')
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT-file": "a MATLAB file",
    b"SIMPLE  =": "a FITS file",
    b"%PDF": "a PDF document",
    b"ARROW1": "an Arrow file",
    b"version https://git-lfs": "a Git LFS pointer (git lfs pull fetches the data)",
}
# Zip files add NotImplementedError for a strange method and RuntimeError for a password.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_table(
    path: str | PathLike[str], settings: Settings, name: str | None = None, read: Reading = AUTOMATIC
) -> Table:
    """Read a file. `name` is what messages call it, if not by its path."""
    name = name or str(path)
    try:
        path = Path(path).expanduser()
        file = path.open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"data: cannot open {name[:300]!r}: {cause}. Give the path of a file.") from None
    with file:
        if not file.seekable():
            return read_stream(file, settings, name, read)
    with _explained(name, path):
        return _read(path, name, read, settings, packed=False)


def read_stream(stream: IO[bytes], settings: Settings, name: str, read: Reading = AUTOMATIC) -> Table:
    """Read what can be read only once, such as a pipe."""
    with _explained(name):
        return _read_copy(stream, name, read, settings, packed=False)


@contextmanager
def _explained(name: str, path: Path | None = None) -> Iterator[None]:
    require("data: reading a file here", "chardet", "pyarrow", "python_calamine")
    try:
        yield
    except LossmapError:
        raise
    except UnicodeError as error:  # A plain one says that UTF-16 lacks its byte-order mark.
        at = getattr(error, "start", 0)
        near = getattr(error, "object", str(error))[max(at - 10, 0) : at + 40]
        cause = f"is not a kind of file that lossmap reads, or has text in another encoding: {near!r}"
        raise InputError(f"data: {name!r} {cause}. Set read.encoding, or save it as UTF-8.") from None
    except _DAMAGE as error:
        cause = str(error).replace(str(path or name), name)[:200]
        raise InputError(f"data: {name!r} is damaged or cut short ({cause}). Save it again.") from None


def _read(path: Path, name: str, read: Reading, settings: Settings, packed: bool) -> Table:
    check_unpacked(size := path.stat().st_size, settings)
    with path.open("rb") as file:
        head = file.peek()
        if head.startswith(b"PK\x03\x04"):
            return _read_zip(path, name, read, settings, packed)
        if head.startswith(b"\x1f\x8b") and not packed:
            return _read_copy(gzip.open(file), name, read, settings, packed=True)
        if head.startswith(b"\x93NUMPY"):
            return read_arrays([("arr_0", file)], size, read, settings)
        if re.match(rb"PAR1[^\w,;\t ]", head):
            return read_parquet(file, read, settings)
        for magic, what in _FOREIGN.items():
            if head.startswith(magic):
                raise InputError(f"data: {name!r} is {what}. {_FORMATS}")
        return _read_text(path, read.encoding or _find_encoding(file), name, read, settings)


def _find_encoding(file: IO[bytes]) -> str:
    """Only the lines beyond ASCII tell, wherever they are. The others would drown them."""
    import chardet

    blocks = iter(lambda: file.read(_HEAD) + file.readline(_HEAD), b"")
    mixed = islice((block for block in blocks if not block.isascii() or b"\0" in block), 50)
    lines = (line for block in mixed for line in block.splitlines(True) if _BEYOND_ASCII.search(line))
    return chardet.detect(b"".join(islice(lines, 2000)), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _read_text(path: Path, encoding: str, name: str, read: Reading, settings: Settings) -> Table:
    from lossmap.tables.delimited import read_delimited

    with path.open(encoding=encoding) as file:
        start = file.read(_HEAD).removeprefix("\ufeff")
    if len(_BINARY.findall(start)) > 2 + len(start) / 20:
        raise InputError(f"data: {name!r} is not a kind of file that lossmap reads. {_FORMATS}")
    if re.match(r"\s*<(!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise InputError(f"data: {name!r} is a web page or XML. Download the raw file. {_FORMATS}")
    if _JSON.match(start):
        return read_json(path, encoding, read, settings)
    return read_delimited(path, encoding, read, settings)


def _read_zip(path: Path, name: str, read: Reading, settings: Settings, packed: bool) -> Table:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not re.search("^__MACOSX|/$", member.filename)]
        check_unpacked(size := sum(member.file_size for member in members), settings)
        if "xl/workbook.xml" in archive.namelist():
            from lossmap.tables.workbook import read_workbook

            return read_workbook(path, archive, read, settings)
        if all(member.filename.endswith(".npy") for member in members):
            arrays = ((member.filename.removesuffix(".npy"), archive.open(member)) for member in members)
            return read_arrays(arrays, size, read, settings)
        if len(members) == 1 and not packed:
            return _read_copy(archive.open(members[0]), name, read, settings, packed=True)
    raise InputError(f"data: {name!r} is an archive of other than one table. {_FORMATS}")


def _read_copy(stream: _Stream, name: str, read: Reading, settings: Settings, packed: bool) -> Table:
    with TemporaryDirectory() as folder:
        path = Path(folder, "table")
        with stream, path.open("wb") as file:
            while block := stream.read(1 << 20):
                check_cancelled()
                check_unpacked(file.tell() + len(block), settings)
                file.write(block)
        return _read(path, name, read, settings, packed)
