"""Every format that kvsim reads. A new one is a module with a `Reader`, and a line in `FORMATS`."""

from kvsim import presets
from kvsim.traces.reader import Keys, Reader

# In the order in which they are asked whether a row is theirs. Each is imported when it is asked.
FORMATS = [
    "native",
    "vllm_run",
    "bailian",
    "mooncake",
    "claude_code",
    "codex",
    "weka",
    "bodies",
    "usage_csv",
]


def format_of(keys: Keys | None) -> type[Reader] | None:
    """The format that has a JSON row with these keys; or for None, the one that reads tables."""
    for name in FORMATS:
        reader: type[Reader] = presets.member(__name__, f"{name}.Reader")
        if reader.reads_tables if keys is None else reader.recognises(keys):
            return reader
    return None
