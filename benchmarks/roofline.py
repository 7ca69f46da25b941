"""The least time that this machine's arithmetic and memory allow a kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import native

_FOOTPRINTS = tuple(1 << power for power in range(17, 29))
_BYTES_PER_RUN = 1 << 28
_ALIGNMENT = 64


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


def measure(cache: Path) -> Roof:
    library = native.build(Path(__file__).with_suffix(".c"), cache, ["-ffp-contract=fast"])
    library.arithmetic.argtypes = [ctypes.c_long]
    library.traffic.argtypes = [ctypes.c_void_p, *[ctypes.c_long] * 3]
    library.arithmetic.restype = library.traffic.restype = ctypes.c_double
    data = np.ones((_FOOTPRINTS[-1] + _ALIGNMENT) // 8)
    address = data.ctypes.data + -data.ctypes.data % _ALIGNMENT

    def bandwidth(size: int) -> float:
        return max(library.traffic(address, size, _BYTES_PER_RUN // size, k % 2) for k in range(8))

    flops = max(library.arithmetic(4_000_000) for _ in range(20))
    return Roof(flops, tuple((size, bandwidth(size)) for size in _FOOTPRINTS))
