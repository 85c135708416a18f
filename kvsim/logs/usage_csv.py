"""A CSV of times and token counts, as gateways export it, or Azure's public trace."""

import csv
import io
from collections.abc import Iterator
from operator import itemgetter

from msgspec.structs import replace

from kvsim.logs.call import Call, Log, Options
from kvsim.logs.cells import check_not_day_numbers, day_comes_first, read_count, read_time
from kvsim.logs.csv_header import CACHED, Header, bare, find_header
from kvsim.logs.lines import bounded_lines
from kvsim.logs.times import day_of
from kvsim.pricing.rates import Usage

_COUNTS = ("input", "written", "written_5m", "written_1h", "read", "output", "requests")
_NAMES = ("model", "session", "workspace")
_MOST_CHARACTERS = 16 << 20  # in a line or a cell; gateways export whole prompts


class CsvReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("usage CSV", "sizes")
        self._options = options
        self._names: dict[str, str] = {}  # so that rows share one copy of each

    def read(self, path: str, file: io.BufferedReader) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _MOST_CHARACTERS))
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        lines = bounded_lines(text.readline, _MOST_CHARACTERS)
        header = find_header(lines, self._options)
        if header is None:
            raise ValueError("its header is not on a line of its own; save it as CSV again")
        header.check(self._options)
        rows = list(self._rows(path, lines, header))
        times, day_first = [time for time, _ in rows], self._options.day_first
        check_not_day_numbers(times)
        if day_first is None:
            day_first = day_comes_first(times)
        includes = self._includes_cached(header, [call for _, call in rows])
        for time, call in rows:
            try:
                call.start_s = read_time(time, day_first)
                call.answer_s = call.start_s + 1e-3
                if includes:
                    _take_cached_from_input(call)
                self.log.calls.append(call)
            except ValueError as error:
                self.log.skip(path, call.line, str(error))
        if header.columns.keys() & CACHED:
            self.log.shows = "counters"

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

    def _rows(self, path: str, lines: Iterator[str], header: Header) -> Iterator[tuple[str, Call]]:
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
                    yield cells[header.columns["timestamp"]].strip(), call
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
        call.workspace = self._options.cache_owner(workspace, model)
        call.requests = 1 if requests is None else requests
        return call

    def _includes_cached(self, header: Header, calls: list[Call]) -> bool:
        if self._options.input_includes_cached is not None:
            return self._options.input_includes_cached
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


def _take_cached_from_input(call: Call) -> None:
    usage = call.usage
    assert usage
    plain = usage.input - (usage.prompt - usage.input)
    if plain < 0:
        raise ValueError("more tokens cached than in the prompt")
    call.prompt_tokens, call.usage = usage.input, replace(usage, input=plain)
