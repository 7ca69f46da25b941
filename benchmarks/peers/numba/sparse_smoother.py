"""Each dot product becomes a loop, with unsigned indices."""

import numpy as np


def sparse_smoother(starts, columns, values, diagonal, b, x, sweeps):
    for _ in range(sweeps):
        for r in range(len(x)):
            total = 0.0
            for k in range(np.uint64(starts[r]), np.uint64(starts[r + 1])):
                total += values[k] * x[np.uint64(columns[k])]
            x[r] = (b[r] - total) / diagonal[r]
