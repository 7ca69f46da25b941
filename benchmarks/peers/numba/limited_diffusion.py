"""Two loop nests: the Laplacian, then the fluxes with their divergence."""

import numpy as np
from numba import prange


def limited(flux, slope):
    return 0.0 if flux * slope > 0 else flux


def limited_diffusion(q, strength):
    n, m, levels = strength.shape
    lap = np.empty((n + 2, m + 2, levels))
    for i in prange(n + 2):
        for j in range(m + 2):
            for k in range(levels):
                around = q[i + 2, j + 1, k] + q[i, j + 1, k] + q[i + 1, j + 2, k] + q[i + 1, j, k]
                lap[i, j, k] = around - 4 * q[i + 1, j + 1, k]
    out = np.empty_like(strength)
    for i in prange(n):
        for j in range(m):
            for k in range(levels):
                here, c = lap[i + 1, j + 1, k], q[i + 2, j + 2, k]
                east = limited(lap[i + 2, j + 1, k] - here, q[i + 3, j + 2, k] - c)
                west = limited(here - lap[i, j + 1, k], c - q[i + 1, j + 2, k])
                north = limited(lap[i + 1, j + 2, k] - here, q[i + 2, j + 3, k] - c)
                south = limited(here - lap[i + 1, j, k], c - q[i + 2, j + 1, k])
                out[i, j, k] = c - strength[i, j, k] * (east - west + north - south)
    return out
