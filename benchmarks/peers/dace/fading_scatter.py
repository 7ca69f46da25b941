"""The rows are a map."""

import dace

N = dace.symbol("N", dace.int64)
K = dace.symbol("K", dace.int64)


@dace.program
def fading_scatter(S: dace.float64[N, N], X: dace.float64[K, N], keep: dace.float64):
    for r in dace.map[0:N]:
        S[r, : r + 1] *= keep
        for k in range(K):
            S[r, : r + 1] += X[k, r] * X[k, : r + 1]
