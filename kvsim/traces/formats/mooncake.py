"""Mooncake's JSON Lines: arrival in milliseconds, lengths, and an id for each block of tokens."""

import sys

from msgspec import Struct

from kvsim.prefix.hashing import id_keys
from kvsim.request import Request
from kvsim.traces.draft import Draft
from kvsim.traces.reader import Keys, Options, Time, Tokens, TraceReader


class Row(Struct, gc=False):
    timestamp: Time
    input_length: Tokens
    output_length: Tokens
    hash_ids: list[int | str]


class Reader(TraceReader):
    row_type = Row
    unit = "milliseconds"
    _ticks_per_s = 1000
    _usual_block_tokens = 512

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._block_tokens = size = options.naming.block_tokens or self._usual_block_tokens
        self._ends = range(size, sys.maxsize, size)

    @staticmethod
    def recognises(keys: Keys) -> bool:
        return "input_length" in keys or "hash_ids" in keys

    def draft(self, row: Row, line: int) -> Draft:
        tokens, size = row.input_length, self._block_tokens
        named = len(row.hash_ids) * size
        # A last partial block may have an id or not.
        if not -size < named - tokens < size:
            raise ValueError(_mismatch(len(row.hash_ids), tokens, size))
        if named > tokens:
            named = tokens
        arrival_s = row.timestamp / self._ticks_per_s
        request = Request(line, arrival_s, tokens, row.output_length, named, size)
        return Draft(request, id_keys(row.hash_ids), self._ends)


def _mismatch(ids: int, tokens: int, size: int) -> str:
    fitting = [2**power for power in range(14) if abs(ids * 2**power - tokens) < 2**power]
    fix = "correct the row"
    if fitting and ids:
        fix += f", or set trace.block_tokens={fitting[0]} if that is the size of its blocks"
    return f"{ids:,} hash_ids do not fit {tokens:,} tokens in blocks of {size}; {fix}"
