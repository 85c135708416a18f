"""Makes a Mooncake trace longer without adding any sharing."""

from pathlib import Path

import msgspec


def write_copies(source: Path, target: Path, copies: int) -> int:
    """Copies of the trace, one after another in time, each with block ids of its own.

    Return the number of requests.
    """
    rows = msgspec.json.Decoder().decode_lines(source.read_bytes())
    span_ms = max(row["timestamp"] for row in rows) + 1000
    ids = 1 + max(max(row["hash_ids"]) for row in rows)
    with target.open("wb") as file:
        for copy in range(copies):
            shifted = [
                row
                | {
                    "timestamp": row["timestamp"] + copy * span_ms,
                    "hash_ids": [block + copy * ids for block in row["hash_ids"]],
                }
                for row in rows
            ]
            file.write(msgspec.json.Encoder().encode_lines(shifted))
    return copies * len(rows)
