"""Each pass is a loop nest between two flat buffers."""

import numpy as np
from numba import prange


def one_pass(X, Y, rows):
    half = len(X) // (2 * rows)
    pairs, sums, differences = X.reshape(rows, 2 * half), Y[: len(X) // 2], Y[len(X) // 2 :]
    for r in prange(rows):
        angle = -np.pi * r / rows
        twiddle = complex(np.cos(angle), np.sin(angle))
        for c in range(half):
            even, odd = pairs[r, c], twiddle * pairs[r, half + c]
            sums[r * half + c] = even + odd
            differences[r * half + c] = even - odd


def butterfly_passes(x):
    X, Y = x.copy(), np.empty_like(x)
    rows = 1
    while rows < len(x):
        one_pass(X, Y, rows)
        X, Y = Y, X
        rows *= 2
    return X
