"""A run of engine steps in closed form."""

from math import sqrt


class Stretch:
    """Steps of one batch, each longer than the last by `slope_s`."""

    def __init__(self) -> None:
        self.first = 0  # how many steps the decoders had taken before it
        self.steps = 0
        self.start_s = self.first_step_s = self.slope_s = 0.0

    def end_s(self, steps: int) -> float:
        return self.start_s + steps * (self.first_step_s + self.slope_s * (steps - 1) * 0.5)

    def steps_ended(self, now_s: float) -> int:
        """Solve `end_s(steps) = now_s`, then put right what rounding got wrong."""
        elapsed_s, linear_s = now_s - self.start_s, self.first_step_s - self.slope_s * 0.5
        root = sqrt(linear_s * linear_s + 2.0 * self.slope_s * elapsed_s)
        steps = int(2.0 * elapsed_s / (linear_s + root) + 1e-3)
        if steps > self.steps:
            return self.steps
        return steps if self.end_s(steps) <= now_s else steps - 1
