"""Makes a Mooncake trace longer without adding any sharing."""

import json
from pathlib import Path


def write_copies(source: Path, target: Path, copies: int) -> None:
    """Copies of the trace, one after another in time, each with block ids of its own."""
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    span_ms = max(row["timestamp"] for row in rows) + 1000
    ids = 1 + max(max(row["hash_ids"]) for row in rows)
    with target.open("w") as file:
        for copy in range(copies):
            for row in rows:
                shifted = {
                    "timestamp": row["timestamp"] + copy * span_ms,
                    "hash_ids": [block + copy * ids for block in row["hash_ids"]],
                }
                print(json.dumps(row | shifted), file=file)
