"""Products of pieces that are not contiguous become loops."""

import numpy as np
from numba import prange


def crout_factors(A):
    n = len(A)
    column = np.empty(n)
    for k in range(n):
        for p in range(k):
            column[p] = A[p, k]
        for i in prange(k, n):
            total = 0.0
            for p in range(k):
                total += A[i, p] * column[p]
            A[i, k] -= total
        row = A[k, k + 1 :]
        for p in range(k):
            factor, above = A[k, p], A[p, k + 1 :]
            for j in range(len(row)):
                row[j] -= factor * above[j]
        pivot = A[k, k]
        for j in range(len(row)):
            row[j] /= pivot
