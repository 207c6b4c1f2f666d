"""What can befall a stored file."""

import shutil


def cut(path, size=None):
    path.write_bytes(path.read_bytes()[: size or path.stat().st_size // 2])


def zeroed(path, start=0):
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"\0"))


def altered(path, at=None):
    """One bit, in place."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    with path.open("r+b") as file:
        file.write(content)


def emptied(path):
    path.write_bytes(b"")


def removed(path):
    path.unlink()


def replaced(path):
    """By another file, of zeros."""
    size = path.stat().st_size
    path.unlink()
    path.write_bytes(bytes(size))


def folder_removed(path):
    shutil.rmtree(path.parent)


HARMS = [cut, zeroed, altered, emptied, removed, folder_removed]
