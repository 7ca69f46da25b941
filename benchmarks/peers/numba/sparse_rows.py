"""Each dot product becomes a loop, with unsigned indices."""

import numpy as np
from numba import prange


def sparse_rows(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for r in prange(len(y)):
        total = 0.0
        for k in range(np.uint64(starts[r]), np.uint64(starts[r + 1])):
            total += values[k] * x[np.uint32(columns[k])]
        y[r] = total
    return y
