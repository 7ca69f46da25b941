"""Each point iterates by itself."""

import numpy as np
from numba import prange


def escape_time(c, limit):
    count = np.empty(c.shape, np.int64)
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            z, n = 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c[i, j]
                n += 1
            count[i, j] = n
    return count
