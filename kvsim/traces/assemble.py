"""Turns drafts into a trace: interned, sorted by arrival, and timed from zero."""

from array import array
from collections.abc import Sequence
from itertools import islice
from operator import gt

from msgspec import Struct

from kvsim.errors import InputError
from kvsim.request_table import RequestTable
from kvsim.traces.changes import find_changes
from kvsim.traces.draft import Naming, Reading
from kvsim.traces.replies import with_replies
from kvsim.traces.scopes import separate_scopes
from kvsim.traces.windows import intern_all
from kvsim.units import format_seconds

_LATEST_S = 1e10


class Trace(Struct, frozen=True):
    name: str
    requests: RequestTable
    notes: Sequence[str]
    generated: bool


def assemble(name: str, reading: Reading, naming: Naming) -> Trace:
    """Requests that arrive together keep the order of their drafts."""
    try:
        requests = intern_all(with_replies(reading.drafts) if naming.replies else reading.drafts)
    except OSError as error:
        raise InputError(
            f"{name}: a trace this long needs a temporary file ({error.strerror}); "
            "set TMPDIR to a folder with room for it"
        ) from None
    times_s = requests.arrivals_s
    if any(map(gt, times_s, islice(times_s, 1, None))):
        requests = requests.reordered(sorted(range(len(times_s)), key=times_s.__getitem__))
    if reading.generated:
        requests.lines[:] = array("Q", range(1, len(requests) + 1))
    else:
        _check_units(name, requests, reading)
    if first_s := (times_s := requests.arrivals_s)[0]:
        # To the microsecond, which is all that a float holds of an epoch time.
        times_s[:] = array("d", (round(time_s - first_s, 6) for time_s in times_s))
    separate_scopes(requests)
    find_changes(requests)
    return Trace(name, requests, reading.notes, reading.generated)


def _check_units(name: str, requests: RequestTable, reading: Reading) -> None:
    first_s, last_s = requests.arrivals_s[0], requests.arrivals_s[-1]
    if last_s > _LATEST_S:
        raise InputError(
            f"{name}:{requests.lines[-1]}: its time is past the year 2286, so it is in too fine a "
            f"unit; give times in {reading.unit}"
        )
    # Seconds would shrink a day to 86 s, and today's date to a day in January 1970.
    if reading.unit == "milliseconds" and (0 < last_s - first_s < 100 or 1.5e6 < first_s < 2.5e6):
        span = format_seconds(last_s - first_s)
        reading.notes.append(
            f"Timestamps are read as milliseconds, so the trace spans {span}. "
            "If they are seconds, multiply them by 1,000, or replay with trace.rate=0.001."
        )
