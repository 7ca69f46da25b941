"""`mean` takes no axis, and the columns are made contiguous for BLAS."""

import numpy as np
from numba import prange


def correlate_columns(D):
    n, m = D.shape
    Z = np.ascontiguousarray(D.T)
    for c in prange(m):
        total = 0.0
        for i in range(n):
            total += Z[c, i]
        mean, squares = total / n, 0.0
        for i in range(n):
            Z[c, i] -= mean
            squares += Z[c, i] ** 2
        norm = np.sqrt(squares)
        for i in range(n):
            Z[c, i] /= norm
    C = np.empty((m, m))
    for c in range(m):
        products = Z[c:] @ Z[c]
        for k in range(m - c):
            C[c, c + k] = C[c + k, c] = products[k]
    return C
