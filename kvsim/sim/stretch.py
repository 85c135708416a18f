"""A run of engine steps in closed form."""

from math import sqrt

from msgspec import Struct


class Stretch(Struct, gc=False):
    """Steps of one batch, each longer than the last by `slope_s`."""

    first: int = 0  # how many steps the decoders had taken before it
    steps: int = 0
    start_s: float = 0.0
    first_step_s: float = 0.0
    slope_s: float = 0.0

    def end_s(self, steps: int) -> float:
        return self.start_s + steps * (self.first_step_s + self.slope_s * (steps - 1) / 2)

    def steps_ended(self, now_s: float) -> int:
        """Solve `end_s(steps) = now_s`, then put right what rounding got wrong."""
        elapsed_s, linear_s = now_s - self.start_s, self.first_step_s - self.slope_s / 2
        root = sqrt(linear_s * linear_s + 2 * self.slope_s * elapsed_s)
        steps = min(int(2 * elapsed_s / (linear_s + root) + 1e-3), self.steps)
        return steps if self.end_s(steps) <= now_s else steps - 1
