"""The columns are made contiguous for BLAS."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def correlate_columns(D: dace.float64[N, M]):
    centred = D - np.mean(D, axis=0)
    squares = np.sum(centred * centred, axis=0)
    Z = np.transpose(centred / np.sqrt(squares))
    C = np.empty((M, M), np.float64)
    for c in range(M):
        C[c, c:] = Z[c:, :] @ Z[c, :]
        C[c:, c] = C[c, c:]
    return C
