"""Loops in place, in 32 bits."""

import numpy as np
from numba import prange


def shortest_routes(d):
    n = len(d)
    onward = np.empty(n, np.int32)
    for k in range(n):
        for j in range(n):
            onward[j] = d[k, j]
        for i in prange(n):
            first = d[i, k]
            for j in range(n):
                d[i, j] = min(d[i, j], np.int32(first + onward[j]))
