"""`@` takes no stacks, so the elements are a loop."""

import numpy as np
from numba import prange


def element_gradients(u, D, metric):
    n = len(D)
    out = np.empty_like(u)
    transposed = D.T.copy()
    across = (u.reshape(-1, n) @ transposed).reshape(u.shape)
    for e in prange(len(u)):
        np.dot(D, u[e], out[e])
        for i in range(n):
            for j in range(n):
                out[e, i, j] = metric[e, i, j] * out[e, i, j] + across[e, i, j]
    return out
