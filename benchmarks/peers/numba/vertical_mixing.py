"""Each column is solved by itself."""

import numpy as np
from numba import prange


def vertical_mixing(theta, K, dt):
    n, m, levels = theta.shape
    for i in prange(n):
        c = np.empty(levels)
        for j in range(m):
            ratio = value = below = 0.0
            for k in range(levels):
                above = dt * K[i, j, k + 1]
                pivot = 1 / (1 + above + below * (1 - ratio))
                ratio = c[k] = above * pivot
                value = theta[i, j, k] = (theta[i, j, k] + below * value) * pivot
                below = above
            for k in range(levels - 2, -1, -1):
                value = theta[i, j, k] = theta[i, j, k] + c[k] * value
