"""The original, with types."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def substitute_twice(LU: dace.float64[N, N], b: dace.float64[N]):
    x = np.copy(b)
    for i in range(1, N):
        x[i] -= LU[i, :i] @ x[:i]
    for i in range(N - 1, -1, -1):
        x[i] = (x[i] - LU[i, i + 1 :] @ x[i + 1 :]) / LU[i, i]
    return x
