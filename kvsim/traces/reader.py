"""What the reader of a format is told, and what it must do."""

from collections.abc import Iterator, Mapping
from io import BufferedReader
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Raw, Struct

from kvsim import presets
from kvsim.request import MAX_TOKENS
from kvsim.traces.draft import Draft, Naming
from kvsim.traces.rows import read_rows
lazy from kvsim.traces.logs.call import Log

type Keys = Mapping[str, Raw]
"""A JSON row's own keys, with their values unread."""

# The numbers that a row may hold.
type Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
type Time = Annotated[float, Meta(ge=0, le=1e20)]  # in any unit
type Pause = Annotated[float, Meta(ge=0, le=1e9)]


class Options(Struct, frozen=True):
    """What a user can tell the readers. From `columns` on, it is the config's `csv` section."""

    naming: Naming = Naming()
    platform: str = "auto"
    columns: dict[str, str] = {}
    ignore: list[str] = []
    input_includes_cached: bool | None = None
    day_first: bool | None = None
    decimal_comma: bool | None = None
    time_unit: str | None = None

    def cache_owner(self, workspace: str | None, model: str | None) -> str | None:
        """The workspace, except where the whole organisation shares a cache."""
        shared = workspace and presets.platform_of(model, self.platform) in ("bedrock", "vertex")
        return None if shared else workspace


class Reader:
    """Each JSON row is checked against `row_type`. A method raises ValueError for a bad one."""

    row_type: ClassVar[Any] = Any
    reads_tables = False

    def __init__(self, options: Options) -> None:
        self.options = options

    @staticmethod
    def recognises(keys: Keys) -> bool:
        """Whether a row shows that its file is of this format."""
        return False


class TraceReader(Reader):
    """A trace is one file, with a clock and ids of its own. A bad row is an error."""

    unit = "seconds"  # of its times

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.notes: list[str] = []

    def draft(self, row: Any, line: int) -> Draft:
        raise NotImplementedError


class LogReader(Reader):
    """One reader takes all of a log's files, as `Call`s. A bad row is noted, and left out."""

    log: Log

    def read(self, path: str, texts: Iterator[bytes]) -> None:
        self.path = path
        for _ in read_rows(path, texts, self.row_type, self.add, self.log.skip):
            pass

    def read_table(self, path: str, file: BufferedReader) -> bool:
        """Say whether the file is a table of this format."""
        raise NotImplementedError

    def add(self, row: Any, line: int, /) -> None:
        raise NotImplementedError

    def finish(self) -> Log:
        return self.log
