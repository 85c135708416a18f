"""The store's time, which never goes back and never stands still while its clock runs."""

from collections.abc import Callable


class SteadyClock:
    """A jump ahead counts as time that passed, and a jump back as none."""

    def __init__(self, read: Callable[[], float]) -> None:
        self.read = read
        self.ahead_s = 0.0  # of `read`, whose time is what files keep
        self._last_s = read()

    def __call__(self) -> float:
        now_s = self.read() + self.ahead_s
        self.ahead_s += max(0.0, self._last_s - now_s)
        self._last_s = max(self._last_s, now_s)
        return self._last_s
