"""The original, with types."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def recursive_blur(image: dace.float64[N, M], b: dace.float64, a1: dace.float64, a2: dace.float64):
    y = np.copy(image)
    for j in range(2, M):
        y[:, j] = b * y[:, j] + a1 * y[:, j - 1] + a2 * y[:, j - 2]
    for j in range(M - 3, -1, -1):
        y[:, j] = b * y[:, j] + a1 * y[:, j + 1] + a2 * y[:, j + 2]
    for i in range(2, N):
        y[i, :] = b * y[i, :] + a1 * y[i - 1, :] + a2 * y[i - 2, :]
    for i in range(N - 3, -1, -1):
        y[i, :] = b * y[i, :] + a1 * y[i + 1, :] + a2 * y[i + 2, :]
    return y
