"""`mean` and `var` take no axis, so each row is done in loops."""

import numpy as np
from numba import prange


def norm_and_gelu(x, residual, gain, shift):
    n, m = x.shape
    out = np.empty_like(x)
    half, root, cubic = np.float32(0.5), np.float32(0.7978845608), np.float32(0.044715)
    for i in prange(n):
        total = squares = np.float32(0)
        for j in range(m):
            out[i, j] = x[i, j] + residual[i, j]
            total += out[i, j]
        mean = total / np.float32(m)
        for j in range(m):
            squares += (out[i, j] - mean) * (out[i, j] - mean)
        scale = np.float32(1 / np.sqrt(squares / m + 1e-5))
        for j in range(m):
            h = gain[j] * (out[i, j] - mean) * scale + shift[j]
            out[i, j] = h * (half + half * np.tanh(root * (h + cubic * h * h * h)))
    return out
