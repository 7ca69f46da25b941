"""Modified Gram-Schmidt on the columns of a tall matrix."""

import numpy as np


def orthonormalise(V):
    n = V.shape[1]
    R = np.zeros((n, n))
    for a in range(n):
        R[a, a] = np.sqrt(V[:, a] @ V[:, a])
        V[:, a] /= R[a, a]
        for b in range(a + 1, n):
            R[a, b] = V[:, a] @ V[:, b]
            V[:, b] -= R[a, b] * V[:, a]
    return R


def example_orthonormalise(size="cache"):
    shape = {"cache": (500, 70), "memory": (100_000, 22)}[size]
    return (np.random.default_rng(0).normal(size=shape),)


def cost(V):
    return 2 * V.size * V.shape[1], 2 * V.nbytes
