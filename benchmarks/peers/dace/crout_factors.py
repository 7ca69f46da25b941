"""The first step is apart, since its products are empty."""

import dace

N = dace.symbol("N", dace.int64)


@dace.program
def crout_factors(A: dace.float64[N, N]):
    A[0, 1:] /= A[0, 0]
    for k in range(1, N):
        A[k:, k] -= A[k:, :k] @ A[:k, k]
        A[k, k + 1 :] = (A[k, k + 1 :] - A[k, :k] @ A[:k, k + 1 :]) / A[k, k]
