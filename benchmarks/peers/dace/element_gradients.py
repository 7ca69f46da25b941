"""The elements are a map."""

import dace
import numpy as np

L = dace.symbol("L", dace.int64)
N = dace.symbol("N", dace.int64)


@dace.program
def element_gradients(
    u: dace.float64[L, N, N], D: dace.float64[N, N], metric: dace.float64[L, N, N]
):
    out = np.empty_like(u)
    for e, i, j in dace.map[0:L, 0:N, 0:N]:
        down = 0.0
        across = 0.0
        for k in range(N):
            down += D[i, k] * u[e, k, j]
            across += u[e, i, k] * D[j, k]
        out[e, i, j] = metric[e, i, j] * down + across
    return out
