"""The original, with types."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def orthonormalise(V: dace.float64[M, N]):
    R = np.zeros((N, N))
    for a in range(N):
        R[a, a] = np.sqrt(np.dot(V[:, a], V[:, a]))
        V[:, a] /= R[a, a]
        for b in range(a + 1, N):
            R[a, b] = np.dot(V[:, a], V[:, b])
            V[:, b] -= R[a, b] * V[:, a]
    return R
