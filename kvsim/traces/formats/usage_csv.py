"""A CSV of times and token counts, as gateways export it, or Azure's public trace."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from operator import itemgetter
from unicodedata import normalize

from charset_normalizer import from_bytes
from msgspec.structs import astuple, replace

from kvsim.pricing.rates import Usage
from kvsim.traces.logs.call import Call, Log
from kvsim.traces.logs.times import day_of
from kvsim.traces.reader import LogReader, Options
from kvsim.traces.tables.header import CACHED, Header, bare, find_header, read_count
from kvsim.traces.tables.times import TimeColumn

_COUNTS = ("input", "written", "written_5m", "written_1h", "read", "output", "requests")
_NAMES = ("model", "session", "workspace")
_MOST_CHARACTERS = 16 << 20  # in a line or a cell; gateways export whole prompts
_MOST_BYTES = 2 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save


class Reader(LogReader):
    reads_tables = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.log = Log("usage CSV", "sizes")
        self._names: dict[str, str] = {}  # so that rows share one copy of each

    def read_table(self, path: str, file: io.BufferedReader) -> bool:
        csv.field_size_limit(max(csv.field_size_limit(), _MOST_CHARACTERS))
        lines = _lines(file)
        if (header := find_header(lines, self.options)) is None:
            return False
        unused: dict[int, list[str]] = {index: [] for index in header.doubtful(self.options)}
        rows = list(self._rows(path, lines, header, unused))
        if unused:
            header.check_unused(unused, [astuple(call.usage) for _, call in rows if call.usage])
        name = header.cells[header.columns["timestamp"]]
        times = TimeColumn([time for time, _ in rows], name, header.separator, self.options)
        if "output" not in header.columns:
            times.notes.append("No column has output tokens; set csv.columns.output to count them.")
        self.log.assumed += [note for note in times.notes if note not in self.log.assumed]
        includes = self._includes_cached(header, [call for _, call in rows])
        for time, call in rows:
            try:
                call.start_s = times.seconds(time)
                call.answer_s = call.start_s + 1e-3
                if includes:
                    _take_cached_from_input(call)
                self.log.calls.append(call)
            except ValueError as error:
                self.log.skip(path, call.line, str(error))
        if header.columns.keys() & CACHED:
            self.log.shows = "counters"
        return True

    def finish(self) -> Log:
        log, calls = self.log, self.log.calls
        on_the_hour = all(c.start_s % 3600 == 0 and day_of(c.start_s) for c in calls)
        if (calls and on_the_hour) or any(call.requests > 1 for call in calls):
            log.shows = "totals"
            log.notes.append(
                "These rows are totals, so they give the bill alone, at the rates for short "
                "prompts. Causes and what-ifs need a row for each request."
            )
        elif log.shows == "sizes":
            log.notes.append(
                "This CSV has no prefixes and no cache counters, so reuse is unknown: no token "
                "counts as read, which says nothing about the real hit rate."
            )
        else:
            self._link(sorted(calls, key=lambda call: call.start_s))
        return log

    def _rows(
        self, path: str, lines: Iterator[str], header: Header, unused: dict[int, list[str]]
    ) -> Iterator[tuple[str, Call]]:
        """Each row's time and call, as written: how to read them depends on the whole file."""
        reader = csv.reader(lines, delimiter=header.separator, strict=True)
        width = len(header.cells)
        # A field without a column reads the empty cell that is put after the last.
        counts, names = (
            itemgetter(*(header.columns.get(field, -1) for field in fields))
            for fields in (_COUNTS, _NAMES)
        )
        needed = max(index for field, index in header.columns.items() if field not in _NAMES)
        line = header.line
        try:
            for cells in reader:
                line = header.line + reader.line_num
                if not "".join(cells).strip() or cells == header.cells:
                    continue
                try:
                    if len(cells) <= needed or "".join(cells[width:]).strip():
                        raise ValueError(f"it has {len(cells)} cells, and the header {width}")
                    cells += [""] * max(1, width + 1 - len(cells))
                    call = self._call(path, line, counts(cells), names(cells))
                    for index, column in unused.items():
                        column.append(cells[index])
                    yield normalize("NFKC", cells[header.columns["timestamp"]]).strip(), call
                except ValueError as error:
                    self.log.skip(path, line, str(error))
        except csv.Error as error:
            raise ValueError(f"line {line + 1}: {error}; check the row's quotes") from None

    def _call(self, path: str, line: int, counts: list[str], names: list[str]) -> Call:
        plain, written, for_5m, for_1h, read, output, requests = map(read_count, counts)
        if plain is None:
            raise ValueError("it has no count of input tokens")
        # A total of writes includes those for an hour.
        for_5m = for_5m or max(0, (written or 0) - (for_1h or 0))
        usage = Usage(plain, for_5m, for_1h or 0, read or 0, output or 0)
        model, session, workspace = [
            self._names.setdefault(name, name) or None for name in map(str.strip, names)
        ]
        call = Call(path, line, model, session, 0.0, 0.0, usage.prompt, usage.output, usage)
        call.workspace = self.options.cache_owner(workspace, model)
        call.requests = 1 if requests is None else requests
        return call

    def _includes_cached(self, header: Header, calls: list[Call]) -> bool:
        if self.options.input_includes_cached is not None:
            return self.options.input_includes_cached
        name = header.cells[header.columns["input"]]
        cached = [c.usage for c in calls if c.usage and c.prompt_tokens > c.usage.input]
        if not cached or "cache" in name.lower() or any(2 * u.input < u.prompt for u in cached):
            return False
        if bare(name) == "prompt" and "cached" in map(bare, header.cells):
            return True  # OpenAI's own names
        raise ValueError(
            f"does the column {name!r} include the cached tokens, as OpenAI's does, or leave them "
            "out, as Anthropic's does? Set csv.input_includes_cached=true or false"
        )

    def _link(self, calls: list[Call]) -> None:
        """A call follows the one that stored what it read; or else the last of its session."""
        by_size: dict[tuple[object, ...], Call] = {}
        latest: dict[tuple[object, ...], Call] = {}
        for call in calls:
            assert call.usage
            scope, stored = (call.workspace, call.session), call.prompt_tokens - call.usage.input
            if call.session is None:
                sizes = (call.usage.read, stored) if call.usage.read else (stored,)
                call.previous = next(
                    filter(None, (by_size.get((*scope, n)) for n in sizes if n)), None
                )
            call.previous = call.previous or latest.get(scope)
            by_size[*scope, stored] = latest[scope] = call
        if any(call.session is None for call in calls):
            self.log.notes.append(
                "Without a session column, conversations are pieced together from the counters, "
                "so the replay looks more accurate than it is."
            )


def _lines(file: io.BufferedReader) -> Iterator[str]:
    if (
        len(data := b"".join(islice(iter(partial(file.read, 1 << 20), b""), _MOST_BYTES >> 20)))
        == _MOST_BYTES
    ):
        raise ValueError("a table may have at most 2 GiB; split it, and give the parts' folder")
    found = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    text = io.TextIOWrapper(io.BytesIO(data), found.encoding if found else "ascii", "replace", "")
    for number, line in enumerate(iter(partial(text.readline, _MOST_CHARACTERS), ""), 1):
        if len(line) == _MOST_CHARACTERS:
            raise ValueError(f"line {number} is over 16 MiB; give each request its own")
        yield line.removeprefix("\ufeff")


def _take_cached_from_input(call: Call) -> None:
    usage = call.usage
    assert usage
    plain = usage.input - (usage.prompt - usage.input)
    if plain < 0:
        raise ValueError("more tokens cached than in the prompt")
    call.prompt_tokens, call.usage = usage.input, replace(usage, input=plain)
