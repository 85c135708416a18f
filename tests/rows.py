"""Rows of trace files, and readings of a result, in few words."""

ONE_ENDLESS_TIER = {"vram": {"capacity": "unlimited", "ttl": "never"}, "ssd": None}
UNLIMITED_TIERS = {"vram": {"capacity": "unlimited"}, "ssd": {"capacity": "unlimited"}}


def block(name, tokens, mark=None, **fields):
    return {"id": name, "tokens": tokens, "breakpoint": mark, **fields}


def row(arrival_s, *messages, output=1, **fields):
    return {"arrival_s": arrival_s, "output_tokens": output, "messages": messages, **fields}


def mooncake_row(arrival_s, ids, output=1, tokens=None):
    tokens = 512 * len(ids) if tokens is None else tokens
    return {
        "timestamp": arrival_s * 1000,
        "input_length": tokens,
        "output_length": output,
        "hash_ids": list(ids),
    }


def column(result, name):
    return [row[name] for row in result.rows]


def reads(result):
    return column(result, "cache_read_tokens")


def missed(result, index=-1):
    """One request's missed tokens, by cause."""
    return {
        key.removeprefix("missed_").removesuffix("_tokens"): tokens
        for key, tokens in result.rows[index].items()
        if key.startswith("missed_") and tokens
    }
