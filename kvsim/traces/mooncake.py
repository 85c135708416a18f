"""Mooncake's JSON Lines: arrival in milliseconds, lengths, and an id for each block of tokens."""

import sys

from msgspec import Struct
from msgspec.json import Decoder

from kvsim.prefix.hashing import id_keys
from kvsim.request import Request
from kvsim.traces.draft import Draft, Naming
from kvsim.traces.limits import Time, Tokens


class Row(Struct, gc=False):
    timestamp: Time
    input_length: Tokens
    output_length: Tokens
    hash_ids: list[int | str]


class MooncakeReader:
    row_type = Row
    _ticks_per_s = 1000
    _usual_block_tokens = 512

    def __init__(self, naming: Naming) -> None:
        self.notes: list[str] = []
        self._decode = Decoder(Row, strict=False).decode
        self._block_tokens = size = naming.block_tokens or self._usual_block_tokens
        self._ends = range(size, sys.maxsize, size)

    def read(self, text: str, line: int) -> Draft:
        row = self._decode(text)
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


class BailianReader(MooncakeReader):
    """Alibaba's Qwen-Bailian traces have the same keys, in other units."""

    _ticks_per_s = 1
    _usual_block_tokens = 16


def _mismatch(ids: int, tokens: int, size: int) -> str:
    fitting = [2**power for power in range(14) if abs(ids * 2**power - tokens) < 2**power]
    fix = "correct the row"
    if fitting and ids:
        fix += f", or set trace.block_tokens={fitting[0]} if that is the size of its blocks"
    return f"{ids:,} hash_ids do not fit {tokens:,} tokens in blocks of {size}; {fix}"
