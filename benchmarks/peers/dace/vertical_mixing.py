"""The columns are a map."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
L = dace.symbol("L", dace.int64)


@dace.program
def vertical_mixing(theta: dace.float64[N, M, L], K: dace.float64[N, M, L + 1], dt: dace.float64):
    c = np.empty_like(theta)
    for i, j in dace.map[0:N, 0:M]:
        first = dt * K[i, j, 1]
        c[i, j, 0] = first / (1 + first)
        theta[i, j, 0] = theta[i, j, 0] / (1 + first)
        for k in range(1, L):
            below = dt * K[i, j, k]
            above = dt * K[i, j, k + 1]
            pivot = 1 / (1 + above + below * (1 - c[i, j, k - 1]))
            c[i, j, k] = above * pivot
            theta[i, j, k] = (theta[i, j, k] + below * theta[i, j, k - 1]) * pivot
        for k in range(L - 2, -1, -1):
            theta[i, j, k] = theta[i, j, k] + c[i, j, k] * theta[i, j, k + 1]
