"""Outer products are taken with the ufunc."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
K = dace.symbol("K", dace.int64)


@dace.program
def quasi_newton(
    H: dace.float64[N, N], S: dace.float64[K, N], Y: dace.float64[K, N], gradient: dace.float64[N]
):
    for k in range(K):
        rho = 1 / np.dot(S[k], Y[k])
        Hy = H @ Y[k]
        w = 0.5 * rho * (1 + rho * np.dot(Y[k], Hy)) * S[k] - rho * Hy
        H += np.multiply.outer(S[k], w) + np.multiply.outer(w, S[k])
    return -(H @ gradient)
