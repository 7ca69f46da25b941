"""Loops over the columns' elements, with the later columns innermost."""

import numpy as np
from numba import prange


def orthonormalise(V):
    m, n = V.shape
    R = np.zeros((n, n))
    for a in range(n):
        total = 0.0
        for i in prange(m):
            total += V[i, a] * V[i, a]
        norm = R[a, a] = np.sqrt(total)
        overlap = R[a, a + 1 :]
        for i in range(m):
            V[i, a] /= norm
            unit, later = V[i, a], V[i, a + 1 :]
            for b in range(len(later)):
                overlap[b] += unit * later[b]
        for i in prange(m):
            weight, rest = V[i, a], V[i, a + 1 :]
            for b in range(len(rest)):
                rest[b] -= overlap[b] * weight
    return R
