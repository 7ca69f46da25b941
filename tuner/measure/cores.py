"""Noticing when the threads' cores are farther apart than they can be.

A virtual machine's cores move about on the host. For a while two of them may share no cache, and
threaded code then runs several times slower. Such a spell would decide between candidates.
"""

from __future__ import annotations

import ctypes
import math
import time

from tuner.runtime.bridge import bridge

_APART = 2.0
"""Times the least round trip so far."""
_FIRST_LOOKS, _LOOKS = 8, 6
_PAUSE_SECONDS = 0.001
"""A core that has slept is placed anew."""


def round_trip() -> float:
    """Seconds for a cache line to go to another thread and back. Infinite if that has no core."""
    probe = bridge().library.tuner_round_trip
    probe.restype = ctypes.c_double
    return float(probe())


class Cores:
    def __init__(self) -> None:
        self._least = math.inf
        for _ in range(_FIRST_LOOKS):
            self.are_near()
            time.sleep(_PAUSE_SECONDS)

    def are_near(self) -> bool:
        seconds = round_trip()
        self._least = min(self._least, seconds)
        return seconds <= _APART * self._least

    def wait(self) -> None:
        """For a moment at most."""
        for _ in range(_LOOKS):
            if self.are_near():
                return
            time.sleep(_PAUSE_SECONDS)
