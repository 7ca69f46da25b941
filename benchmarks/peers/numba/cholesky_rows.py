"""Short dot products become loops."""

import numpy as np


def cholesky_rows(A):
    for i in range(len(A)):
        for j in range(i + 1):
            total = 0.0
            for k in range(j):
                total += A[i, k] * A[j, k]
            rest = A[i, j] - total
            A[i, j] = rest / A[j, j] if j < i else np.sqrt(rest)
