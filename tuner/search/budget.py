"""When a search stops."""

from __future__ import annotations

import math
import time

DEFAULT_SECONDS = 30.0

_PATIENCE = 14
_PROGRESS = 0.97


class Budget:
    """So many trials, or seconds, or the first of both.

    With neither it is `DEFAULT_SECONDS`, and less once the search stops improving.
    """

    def __init__(self, trials: int | None, seconds: float | None) -> None:
        self.trials = 0
        self._impatient = trials is None and seconds is None
        self._most = math.inf if trials is None else trials
        self._seconds = DEFAULT_SECONDS if self._impatient else seconds
        self._start = time.monotonic()
        self._best = math.inf
        self._improved_at = 0

    def count(self, best_seconds: float) -> None:
        """Notes a trial, after which the best time is as given."""
        self.trials += 1
        if best_seconds < _PROGRESS * self._best:
            self._best, self._improved_at = best_seconds, self.trials

    @property
    def _share_of_time(self) -> float:
        if self._seconds is None:
            return 0.0
        return (time.monotonic() - self._start) / self._seconds if self._seconds > 0 else math.inf

    @property
    def out_of_time(self) -> bool:
        """The last tenth is kept for the finalists."""
        return self._share_of_time > 0.9

    @property
    def fraction(self) -> float:
        return min(max(self._share_of_time, self.trials / max(self._most, 1)), 1.0)

    def allows(self, wanted: int) -> int:
        """How many of that many more trials may start. However short the time, one is made."""
        stalled = self._impatient and self.trials - self._improved_at >= _PATIENCE
        if stalled or (self.out_of_time and self.trials):
            return 0
        return int(min(wanted, self._most - self.trials))
