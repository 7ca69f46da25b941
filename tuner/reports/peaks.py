"""The most arithmetic and the most traffic that this machine achieves."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tuner.runtime import host, toolchain

_BYTES_PER_RUN = 1 << 28
_ALIGNMENT = 64


def measure(footprints: Sequence[int]) -> tuple[float, list[float]]:
    """Operations per second in float64, and bytes per second at each footprint, on all threads."""
    library = ctypes.CDLL(str(toolchain.build(Path(__file__).with_suffix(".c").read_text())))
    library.arithmetic.argtypes = [ctypes.c_long] * 2
    library.traffic.argtypes = [ctypes.c_long, ctypes.c_void_p, *[ctypes.c_long] * 3]
    library.arithmetic.restype = library.traffic.restype = ctypes.c_double
    threads, data = host.machine().threads, np.ones((max(footprints) + _ALIGNMENT) // 8)
    address = data.ctypes.data + -data.ctypes.data % _ALIGNMENT

    def bandwidth(size: int) -> float:
        repeats = max(_BYTES_PER_RUN // size, 1)
        return float(max(library.traffic(threads, address, size, repeats, k % 2) for k in range(8)))

    flops = max(library.arithmetic(threads, 4_000_000) for _ in range(20))
    return flops, [bandwidth(size) for size in footprints]
