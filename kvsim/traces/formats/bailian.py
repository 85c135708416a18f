"""Alibaba's Qwen-Bailian traces, which have Mooncake's keys in other units."""

from kvsim.traces.formats import mooncake
from kvsim.traces.reader import Keys


class Reader(mooncake.Reader):
    unit = "seconds"
    _ticks_per_s = 1
    _usual_block_tokens = 16

    @staticmethod
    def recognises(keys: Keys) -> bool:
        return "parent_chat_id" in keys
