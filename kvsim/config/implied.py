"""Settings that come with a calibration or with a recorded vLLM run. The user's own win."""

from collections.abc import Mapping
from typing import Any

from kvsim.errors import InputError
from kvsim.traces.formats.vllm_run import run_file, run_settings


def implied_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` is the user's settings, checked and merged."""
    settings: dict[str, Any] = {}
    if "gpu" in given and (calibration := given["gpu"].calibration):
        settings |= calibration.settings
    if file := run_file((given.get("trace") or {}).get("source", "")):
        try:
            settings |= run_settings(file)
        except ValueError as error:
            raise InputError(str(error)) from None
    return {key: value for key, value in settings.items() if key not in given}
