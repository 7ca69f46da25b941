"""The short minimum becomes a loop."""

import numpy as np


def cheapest_brackets(dims):
    n = len(dims) - 1
    best = np.zeros((n, n), np.int64)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            ends, least = dims[i] * dims[j + 1], 2**62
            left, right, inner = best[i, i:j], best[i + 1 : j + 1, j], dims[i + 1 : j + 1]
            for k in range(j - i):
                least = min(least, left[k] + right[k] + ends * inner[k])
            best[i, j] = least
    return best
