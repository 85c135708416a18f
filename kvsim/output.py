"""Where results are written. kvsim removes or replaces only what it wrote, while that is unchanged.

A folder's ledger has a line for each file, added before the file takes its name. The ledger is also
the folder's lock, which ends with its process.
"""

import os
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from xxhash import xxh3_128
lazy from filelock import lock_descriptor

from kvsim.errors import InputError

type Place = str | os.PathLike[str]
type Content = bytes | Callable[[Path], object]
"""A file's bytes, or what writes them to a path."""

LEDGER, PAGE = ".kvsim-files", "report.html"
SUMMARIES = ("kvsim.json", "audit.json", "plan.json")  # whichever is there tells the folder's kind
_HEADER = b"The files that kvsim wrote here, each after its xxh3-128.\n"
_TABLES = r"(points|requests|steps|misses)\.(parquet|csv)"
_POINT = r"points/[0-9a-f]{16}\.(json|requests\.parquet|steps\.parquet)"
_RESULT = re.compile("|".join([_TABLES, _POINT, *map(re.escape, (PAGE, *SUMMARIES))]))


class Output(os.PathLike[str]):
    """A folder of results. Names are relative to it."""

    def __init__(self, path: Path, ledger: IO[bytes]) -> None:
        self.path = path
        self._ledger = ledger
        self._hashes = _read_ledger(path)
        if not self._hashes:
            for name in _unledgered(path):
                self._record(name, path / name)

    def __fspath__(self) -> str:
        return str(self.path)

    def holds_results(self) -> bool:
        return any((self.path / name).exists() for name in SUMMARIES)

    def protect(self, inputs: Iterable[str]) -> None:
        """Refuse to go on if a file that the command reads could be removed or replaced."""
        for file in inputs:
            if _RESULT.fullmatch(os.path.relpath(as_path(file).resolve(), self.path.resolve())):
                raise InputError(f"{file} is an input with a result's name; choose another --out")

    def claim(self, names: Iterable[str]) -> None:
        """Refuse to go on if another's file has one of these names."""
        for name in names:
            if os.path.lexists(path := self.path / name) and not self._is_own(name):
                raise InputError(
                    f"{path} is in the way, and is not as kvsim wrote it; move it, or choose "
                    "another --out"
                )

    def write(self, name: str, content: Content) -> None:
        self.claim([name])
        write_file(self.path / name, content, lambda partial: self._record(name, partial))

    def remove_all_but(self, kept: Container[str]) -> None:
        """Summaries go first, since a result that has one counts as whole."""
        for name in sorted(self._hashes, key=lambda name: not name.endswith(".json")):
            if name not in kept:
                if self._is_own(name):
                    (self.path / name).unlink()
                del self._hashes[name]
        lines = (f"{digest} {name}\n" for name, some in self._hashes.items() for digest in some)
        self._ledger.truncate(len(_HEADER))
        self._ledger.write("".join(lines).encode())

    def _is_own(self, name: str) -> bool:
        path = self.path / name
        return path.is_file(follow_symlinks=False) and _hash(path) in self._hashes.get(name, ())

    def _record(self, name: str, file: Path) -> None:
        self._hashes[name].add(digest := _hash(file))
        self._ledger.write(f"{digest} {name}\n".encode())


@contextmanager
def writing(folder: Place, names: Iterable[str] = (), lock: bool = True) -> Iterator[Output]:
    """Take a folder, before the work that will write `names` there."""
    if isinstance(folder, Output):
        yield folder
        return
    check_writable(path := as_path(folder))
    made = list(takewhile(lambda place: not place.exists(), (path, *path.parents)))
    path.mkdir(parents=True, exist_ok=True)
    with open(path / LEDGER, "ab", 0, opener=_without_links) as ledger:
        if lock and not (lock_descriptor(ledger.fileno(), blocking=False) and _is_named(ledger)):
            raise InputError(
                f"{folder} is in use by another command; wait, or choose another --out"
            )
        if not os.fstat(ledger.fileno()).st_size:
            ledger.write(_HEADER)
        try:
            output = Output(path, ledger)
            output.claim(names)
            yield output
        finally:
            if lock and _is_named(ledger) and (path / LEDGER).read_bytes() == _HEADER:
                (path / LEDGER).unlink()
                with suppress(OSError):
                    for place in made:
                        place.rmdir()


def as_path(place: Place) -> Path:
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"give a path, not {place!r:.60}")
    return Path(place).expanduser()


def written_files(folder: str, names: Container[str]) -> set[str]:
    """The paths of what kvsim wrote in a folder that has these `names`."""
    if not any(name in names for name in (LEDGER, *SUMMARIES)):
        return set()
    hashes = _read_ledger(path := Path(folder))
    own = [n for n in hashes if (path / n).is_file() and _hash(path / n) in hashes[n]]
    if not hashes and (own := _unledgered(path)):
        own += [f"{table}.csv" for table in ("points", "requests", "steps", "misses")]
    return {os.path.join(folder, name) for name in own}


def write_file(path: Path, content: Content, before: Callable[[Path], None] | None = None) -> None:
    """The file is whole or absent. `before` is given it just before it takes its name."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content) if isinstance(content, bytes) else content(partial)
        if before:
            before(partial)
        os.replace(partial, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; free some space, or choose another") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_replaceable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """A file that `--out` names may take the place only of an empty one, or of its own kind."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file; choose another --out")
    if path.exists() and path.stat().st_size and not is_kind(path):
        raise InputError(f"{path} exists, and is no {kind}; choose another --out")
    check_writable(path.parent)


def check_writable(folder: Path) -> None:
    """The folder need not exist yet. Nothing is left behind."""
    path = folder.absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    try:
        with TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"0")
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write in {nearest}: {error.strerror}; choose another --out"
        ) from None


def is_page(path: Path) -> bool:
    return b"<title>kvsim: " in _head(path)


def _read_ledger(folder: Path) -> dict[str, set[str]]:
    """Folders are passed around, so a ledger can name nothing but results."""
    hashes: dict[str, set[str]] = defaultdict(set)
    if (path := folder / LEDGER).is_file():
        if not _HEADER.startswith(_head(path)[: len(_HEADER)]):
            raise InputError(f"{path} is not as kvsim wrote it; move it")
        for line in path.read_text("ascii", "replace").splitlines():
            digest, _, name = line.partition(" ")
            if _RESULT.fullmatch(name):
                hashes[name].add(digest)
    return hashes


def _unledgered(folder: Path) -> list[str]:
    """In a folder without a ledger, the files that its summary vouches for."""
    names = []
    for summary in SUMMARIES:
        if re.match(rb'\{\s*"kvsim_(results|audit|plan)"', _head(folder / summary)):
            names += [summary, *[PAGE] * is_page(folder / PAGE)]
    if "audit.json" in names:
        names += ["requests.parquet", "misses.parquet"]
    if "kvsim.json" in names:
        keys = re.findall(rb'"key": ?"([0-9a-f]{16})"', (folder / "kvsim.json").read_bytes())
        endings = ("json", "requests.parquet", "steps.parquet")
        names += ["points.parquet", *(f"points/{k.decode()}.{e}" for k in keys for e in endings)]
    return [name for name in names if (folder / name).is_file()]


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(1024)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


def _is_named(file: IO[bytes]) -> bool:
    return os.fstat(file.fileno()).st_nlink > 0


def _without_links(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o666)
