"""Finds out before the work, not after it, whether its results can be written."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from kvsim.errors import InputError


def check_writable_file(file: str | os.PathLike[str]) -> None:
    """A result takes the place of the file, which a device or a folder must not suffer."""
    path = os.path.expanduser(file)
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{file} is not a plain file; choose another --out")
    check_writable(os.path.dirname(path) or ".")


def check_writable(folder: str | os.PathLike[str]) -> None:
    """The folder need not exist yet. Nothing is left behind."""
    path = Path(os.path.expanduser(folder)).absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    try:
        with TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"0")
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write in {nearest}: {error.strerror}; choose another --out"
        ) from None
