"""One reader for every kind of file, which goes by the content and not by the name."""

import gzip
import re
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from lossmap.settings import Settings
from lossmap.tables.table import Table, check_unpacked
from lossmap_kernels.errors import InputError, LossmapError, require

_HEAD = 1 << 16
# What spreadsheets save. With every encoding on offer, a lone `µm` or `°C` is taken for a rare one.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_ENCODINGS = [*_UNICODE, "cp1250", "cp1251", "cp1252", "cp932", "gb18030"]
_FORMATS = "Save the table as CSV, TSV, xlsx, Parquet, npz or JSON."
_BINARY = re.compile("[\0-\b\x0e-\x1f]")
_JSON = re.compile(r'(\s*+(```|//|#).*+)*+\s*+(\{\s*["}]|\[\s*[\[\]{"]|\[\s*-?\d)')
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT-file": "a MATLAB file",
    b"%PDF": "a PDF document",
    b"ARROW1": "an Arrow file",
    b"version https://git-lfs": "a Git LFS pointer (git lfs pull fetches the data)",
}
# Zip files add NotImplementedError for a strange method and RuntimeError for a password.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_table(path: str | PathLike[str], settings: Settings, name: str | None = None) -> Table:
    """Read a file. `name` is what messages call it, if not by its path."""
    name = name or str(path)
    try:
        path = Path(path).expanduser()
        file = path.open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"data: cannot open {name[:300]!r}: {cause}. Give the path of a file.") from None
    try:
        with file:
            require("data: reading a file here", "chardet", "clevercsv", "pyarrow", "python_calamine")
            if not file.seekable():  # A pipe, which can be read only once.
                return _read_stream(file, name, settings, packed=False)
        return _read(path, name, settings, packed=False)
    except LossmapError:
        raise
    except _DAMAGE as error:
        cause = str(error).replace(str(path), name)[:200]
        remedy = "Save or copy it again."
        raise InputError(f"data: {name!r} is damaged or cut short ({cause}). {remedy}") from None


def _read(path: Path, name: str, settings: Settings, packed: bool) -> Table:
    check_unpacked(path.stat().st_size, settings)
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if head.startswith(b"PK\x03\x04"):
        return _read_zip(path, name, settings, packed)
    if head.startswith(b"\x1f\x8b") and not packed:
        with gzip.open(path) as content:
            return _read_stream(content, name, settings, packed=True)
    if head.startswith(b"\x93NUMPY"):
        from lossmap.tables.binary import read_npy

        return read_npy(path, settings)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b"_,;\t ":
        from lossmap.tables.binary import read_parquet

        return read_parquet(path, settings)
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            raise InputError(f"data: {name!r} is {what}. {_FORMATS}")
    return _read_text(path, head, name, settings)


def _read_text(path: Path, head: bytes, name: str, settings: Settings) -> Table:
    import chardet

    if not head.strip():
        raise InputError(f"data: {name!r} is empty, so there are no rows. Export it again.")
    guess = chardet.detect(head, include_encodings=_ENCODINGS)
    encoding = (guess["encoding"] or "ascii").lower()
    encoding = "utf-8" if encoding == "ascii" else encoding  # Only the head is known to be ASCII.
    start = head.decode(encoding, errors="replace")
    if len(_BINARY.findall(start)) > 2 + len(start) / 20:
        raise InputError(f"data: {name!r} is not a kind of file that lossmap reads. {_FORMATS}")
    if re.match(r"\s*<(!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise InputError(f"data: {name!r} is a web page or XML. Download the raw file. {_FORMATS}")
    if _JSON.match(start):
        from lossmap.tables.records import read_json

        return read_json(path.read_text(encoding, errors="replace"), settings)
    from lossmap.tables.delimited import read_delimited

    return read_delimited(path, encoding, settings)


def _read_zip(path: Path, name: str, settings: Settings, packed: bool) -> Table:
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
        check_unpacked(sum(member.file_size for member in members), settings)
        if "xl/workbook.xml" in archive.namelist():
            from lossmap.tables.workbook import read_workbook

            return read_workbook(path, archive, settings)
        if all(member.filename.endswith(".npy") for member in members):
            from lossmap.tables.binary import read_npz

            return read_npz(archive, settings)
        if len(members) == 1 and not packed:
            with archive.open(members[0]) as content:
                return _read_stream(content, name, settings, packed=True)
    raise InputError(f"data: {name!r} is an archive of other than one table. {_FORMATS}")


def _read_stream(stream: IO[bytes] | gzip.GzipFile, name: str, settings: Settings, packed: bool) -> Table:
    with TemporaryDirectory() as folder:
        path = Path(folder, "table")
        with path.open("wb") as file:
            while block := stream.read(1 << 20):
                check_unpacked(file.tell() + len(block), settings)
                file.write(block)
        return _read(path, name, settings, packed)
