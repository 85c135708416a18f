"""A page is made to be passed on, so it shows files' names without their folders."""

import re
from typing import Any

import msgspec

from kvsim.results.folder import Manifest, ResultFolder
from kvsim.results.identity import Point

# The folders of a path that starts at a root, and of any path to a file that kvsim reads.
_NAME = r"(?:(?![.:;] )[^/\\\n])*[^/\\\s][/\\]+"
_FOLDERS = re.compile(
    rf"(?:(?<![\w/)])(?:~\w*|\.\.?|[A-Z]:)?[/\\]+(?:{_NAME})+|(?<![^\s=])(?:[^\s/=]+/)+"
    r"(?=[^\s/]*\.(?i:jsonl?|ndjson|[ct]sv|log|py|ya?ml)\b))(?=[^/\s])"
)


class WithoutFolders:
    """Copies JSON. Texts that differ only in their folders are numbered, to stay apart."""

    def __init__(self) -> None:
        self._alike: dict[str, dict[str, int]] = {}

    def __call__(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self(key): self(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(self, data))
        if not isinstance(data, str):
            return data
        alike = self._alike.setdefault(shown := _FOLDERS.sub("", data), {})
        number = alike.setdefault(data, len(alike) + 1)
        return shown if number == 1 else f"{shown} ({number})"


class PrivateFolder(ResultFolder):
    def manifest(self) -> Manifest:
        self._hide = WithoutFolders()
        return msgspec.convert(self._hide(msgspec.to_builtins(super().manifest())), Manifest)

    def summary(self, point: Point) -> dict[str, Any]:
        return dict(self._hide(super().summary(point)))
