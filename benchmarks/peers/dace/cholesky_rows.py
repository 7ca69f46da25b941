"""The original, with types."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def cholesky_rows(A: dace.float64[N, N]):
    for i in range(N):
        for j in range(i):
            A[i, j] = (A[i, j] - np.dot(A[i, :j], A[j, :j])) / A[j, j]
        A[i, i] = np.sqrt(A[i, i] - np.dot(A[i, :i], A[i, :i]))
