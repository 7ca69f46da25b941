"""The least time that this machine's arithmetic and memory allow a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.reports import peaks

_FOOTPRINTS = tuple(1 << power for power in range(17, 29))


@dataclass(frozen=True, slots=True)
class Roof:
    """`flops` is in double precision. `bandwidths` pairs footprints with bytes per second."""

    flops: float
    bandwidths: tuple[tuple[int, float], ...]

    def bandwidth(self, footprint: int) -> float:
        """The best that was measured from the next smaller footprint up."""
        start = max((size for size, _ in self.bandwidths if size <= footprint), default=0)
        return max(rate for size, rate in self.bandwidths if size >= start)

    def seconds(self, operations: int, traffic: int, arguments: Sequence[Any]) -> float:
        """The largest array's numbers decide how many fit in a vector."""
        arrays = [value for value in arguments if isinstance(value, np.ndarray)]
        width = max(arrays, key=lambda array: array.nbytes).real.itemsize
        footprint = min(sum(array.nbytes for array in arrays), traffic)
        return max(operations / (self.flops * 8 / width), traffic / self.bandwidth(footprint))


def measure() -> Roof:
    flops, bandwidths = peaks.measure(_FOOTPRINTS)
    return Roof(flops, tuple(zip(_FOOTPRINTS, bandwidths, strict=True)))
