"""A trace's requests as columns: about 60 bytes each, where objects would take ten times that."""

from array import array
from collections.abc import Iterator, MutableSequence, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice, repeat
from struct import iter_unpack
from typing import Any

from msgspec import structs

from kvsim.prefix.uses import Uses
from kvsim.request import Request

BATCH_ROWS = 64
_ALL = slice(None)
_DEFAULTS = {field.name: field.default for field in structs.fields(Request)}


class RequestTable:
    """Iterating makes a new `Request` of each row, so a change to one is not kept."""

    def __init__(self) -> None:
        self.lines, self.arrivals_s = array("Q"), array("d")
        self.prompt_tokens, self.output_tokens = array("I"), array("I")
        # By field. One that every request leaves at its default has no column.
        self._columns: dict[str, MutableSequence[Any]] = {
            "line": self.lines,
            "arrival_s": self.arrivals_s,
            "prompt_tokens": self.prompt_tokens,
            "output_tokens": self.output_tokens,
            "named_tokens": array("I"),
        }
        self._path_lengths = array("I")
        self._path_numbers = array("I")  # every path's strands, starts and ends, end to end

    def __len__(self) -> int:
        return len(self._path_lengths)

    def __iter__(self) -> Iterator[Request]:
        steps = iter_unpack("III", self._path_numbers)
        paths = map(tuple, map(islice, repeat(steps), self._path_lengths))
        columns: dict[str, Any] = self._columns | {"path": paths}
        given = list(_DEFAULTS)[: 1 + max(map(list(_DEFAULTS).index, columns))]
        return map(Request, *(columns.get(field, repeat(_DEFAULTS[field])) for field in given))

    def column(self, field: str, rows: slice = _ALL) -> Sequence[Any]:
        if field in self._columns:
            return self._columns[field][rows]
        return [_DEFAULTS[field]] * len(range(len(self))[rows])

    def values(self, field: str) -> set[Any]:
        return set(self._columns.get(field) or [_DEFAULTS[field]])

    def set_column(self, field: str, values: MutableSequence[Any]) -> None:
        """For a field that has a default."""
        self._columns[field] = values

    def extend(self, requests: Sequence[Request]) -> None:
        columns = dict(
            zip(_DEFAULTS, zip(*map(structs.astuple, requests), strict=True), strict=True)
        )
        paths = columns.pop("path")
        for field, values in columns.items():
            default = _DEFAULTS[field]
            if field not in self._columns and values != (default,) * len(values):
                self._columns[field] = [default] * len(self)
            if field in self._columns:
                self._columns[field].extend(values)
        self._path_lengths.extend(map(len, paths))
        self._path_numbers.fromlist(list(chain.from_iterable(chain.from_iterable(paths))))

    def set_strands(self, strands: array[int]) -> None:
        """Renumber the strands of every path, end to end."""
        self._path_numbers[::3] = strands
        vars(self).pop("_use_counts", None)

    def reordered(self, rows: Sequence[int]) -> RequestTable:
        table = RequestTable()
        for field, column in self._columns.items():
            table._columns.setdefault(field, []).extend(map(column.__getitem__, rows))
        table._path_lengths = reordered(self._path_lengths, rows)
        starts = array("Q", accumulate(self._path_lengths, initial=0))
        for row in rows:
            table._path_numbers += self._path_numbers[3 * starts[row] : 3 * starts[row + 1]]
        return table

    def uses(self) -> Uses:
        return Uses(self._use_counts[:])

    def batches(self) -> Iterator[tuple[list[Request], list[int]]]:
        """Some requests at a time, with the strands that no later one uses."""
        requests, uses = iter(self), self.uses()
        while batch := list(islice(requests, BATCH_ROWS)):
            yield batch, uses.end(request.path for request in batch)

    @cached_property
    def _use_counts(self) -> array[int]:
        strands = self._path_numbers[::3]
        counts = array("I", [0]) * (max(strands, default=0) + 1)
        for strand in strands:
            counts[strand] += 1
        return counts


def reordered[Column: MutableSequence[Any]](column: Column, rows: Sequence[int]) -> Column:
    """A list or array of the same kind, with these rows of `column`."""
    result = column[:0]
    result.extend(map(column.__getitem__, rows))
    return result  # type: ignore[return-value]
