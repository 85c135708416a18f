"""A CSV of times and token counts, as gateways export it, or Azure's public trace."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from kvsim.logs.call import Call, Log, Options
from kvsim.logs.cells import day_comes_first, read_count, read_time
from kvsim.pricing.rates import Usage

# Each field's usual headers, in lower case without punctuation or the word "tokens".
HEADERS = {
    "timestamp": "timestamp time starttime createdat created datetime requesttime "
    "date day usagedateutc",
    "input": "uncachedinput inputnocache input prompt context",
    "output": "output completion generated",
    "read": "cachereadinput cacheread inputcacheread cachedinput inputcached cached cachedprompt",
    "written": "cachecreationinput cachecreation cachewrite cachewriteinput inputcachewrite",
    "written_5m": "ephemeral5minput cachecreationephemeral5minput cachewrite5m inputcachewrite5m",
    "written_1h": "ephemeral1hinput cachecreationephemeral1hinput cachewrite1h inputcachewrite1h",
    "model": "model modelname modelversion modelid",
    "session": "session sessionid conversation conversationid threadid",
    "workspace": "workspace workspaceid",
    "requests": "requests requestcount numrequests nummodelrequests",
}
_CACHED = {"read", "written", "written_5m", "written_1h"}
_COUNTS = ("input", "output", "requests", *sorted(_CACHED))
_TITLE_LINES = 30


def _bare(header: str) -> str:
    return re.sub(r"tokens?|^usage_(?=input|output)|[^a-z0-9]", "", header.strip().lower())


def find_header(lines: list[str], options: Options) -> tuple[int, str, dict[str, int]] | None:
    """The header's line, the separator, and each field's column."""
    for number, line in enumerate(lines):
        for separator in ",;\t|":
            cells = [
                _bare(cell) for cell in next(csv.reader([line[:9999]], delimiter=separator), [])
            ]
            columns = {}
            for field, usual in HEADERS.items():
                names = (
                    [_bare(options.columns[field])] if field in options.columns else usual.split()
                )
                for name in [name for name in names if name in cells][:1]:
                    columns[field] = cells.index(name)
            if {"timestamp", "input"} <= columns.keys():
                return number, separator, columns
    return None


class CsvReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("usage CSV", "counters")
        self._options = options

    def read(self, path: str, file: IO[bytes]) -> None:
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        found = find_header(list(islice(text, _TITLE_LINES)), self._options)
        assert found
        skipped, separator, columns = found
        if lacking := self._options.columns.keys() - columns.keys():
            field = min(lacking)
            raise ValueError(
                f"no column {self._options.columns[field]!r}; correct csv.columns.{field}"
            )
        text.seek(0)
        reader = csv.reader(islice(text, skipped, None), delimiter=separator)
        header = next(reader)
        used = {_bare(header[index]) for index in columns.values()}
        strange = [
            h
            for h in header
            if "cach" in h.lower() and "token" in h.lower() and _bare(h) not in used
        ]
        if strange and not self._options.columns.keys() & _CACHED:
            raise ValueError(
                f"what is the column {strange[0]!r}? Set csv.columns.read or csv.columns.written"
            )
        try:
            rows = [
                (
                    skipped + reader.line_num,
                    {f: cells[i].strip() for f, i in columns.items() if i < len(cells)},
                )
                for cells in reader
                if "".join(cells).strip() and cells != header
            ]
        except csv.Error as error:
            raise ValueError(
                f"line {skipped + reader.line_num}: {error}; correct the row"
            ) from None
        parsed = list(self._parse(path, rows))
        includes = self._includes_cached(header[columns["input"]], header, [c for *_, c in parsed])
        for line, cells, time_s, counts in parsed:
            for_5m, for_1h = _written(counts), counts["written_1h"]
            plain = counts["input"] - includes * (counts["read"] + for_5m + for_1h)
            if plain < 0:
                self.log.unreadable.append(f"{path}:{line}: more tokens cached than in the prompt")
                continue
            usage = Usage(plain, for_5m, for_1h, counts["read"], counts["output"])
            model, session, workspace = (
                cells.get(k) or None for k in ("model", "session", "workspace")
            )
            sizes = (usage.prompt, usage.output, usage)
            call = Call(path, line, model, session, time_s, time_s + 1e-3, *sizes, workspace)
            call.requests = counts["requests"] if "requests" in columns else 1
            self.log.calls.append(call)
        if not columns.keys() & _CACHED:
            self.log.shows = "sizes"

    def finish(self) -> Log:
        log, calls = self.log, self.log.calls
        log.dated = any(call.start_s > 1e9 for call in calls)
        days_only = log.dated and all(call.start_s % 3600 == 0 for call in calls)
        if days_only or any(call.requests > 1 for call in calls):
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

    def _parse(
        self, path: str, rows: list[tuple[int, dict[str, str]]]
    ) -> Iterator[tuple[int, dict[str, str], float, dict[str, int]]]:
        day_first = self._options.day_first
        if day_first is None:
            day_first = day_comes_first([cells.get("timestamp", "") for _, cells in rows])
        for line, cells in rows:
            try:
                time_s = read_time(cells.get("timestamp", ""), day_first)
                counts = {key: read_count(cells.get(key, "")) for key in _COUNTS}
                if counts["input"] is None:
                    raise ValueError("it has no count of input tokens")
                yield line, cells, time_s, {key: count or 0 for key, count in counts.items()}
            except ValueError as error:
                self.log.unreadable.append(f"{path}:{line}: {error}")

    def _includes_cached(self, name: str, header: list[str], rows: list[dict[str, int]]) -> bool:
        if self._options.input_includes_cached is not None:
            return self._options.input_includes_cached
        cached = [row["read"] + _written(row) + row["written_1h"] for row in rows]
        smaller = any(row["input"] < tokens for row, tokens in zip(rows, cached, strict=True))
        if smaller or not any(cached) or "cache" in name.lower():
            return False
        if _bare(name) == "prompt" and "cached" in map(_bare, header):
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


def _written(counts: dict[str, int]) -> int:
    """For 5 minutes. A total of writes includes those for an hour."""
    return counts["written_5m"] or max(0, counts["written"] - counts["written_1h"])
