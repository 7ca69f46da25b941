"""The short minimum is a loop."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def cheapest_brackets(dims: dace.int64[N + 1]):
    best = np.zeros((N, N), np.int64)
    for i in range(N - 2, -1, -1):
        for j in range(i + 1, N):
            ends = dims[i] * dims[j + 1]
            least = best[i + 1, j] + ends * dims[i + 1]
            for k in range(i + 1, j):
                least = min(least, best[i, k] + best[k + 1, j] + ends * dims[k + 1])
            best[i, j] = least
    return best
