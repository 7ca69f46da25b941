"""An LU factorisation, in place, one column and one row at a time."""

import numpy as np


def crout_factors(A):
    for k in range(len(A)):
        A[k:, k] -= A[k:, :k] @ A[:k, k]
        A[k, k + 1 :] = (A[k, k + 1 :] - A[k, :k] @ A[:k, k + 1 :]) / A[k, k]


def example_crout_factors(size="cache"):
    n = {"cache": 340, "memory": 1500}[size]
    return (np.random.default_rng(0).random((n, n)) + n * np.eye(n),)


def cost(A):
    return 2 * len(A) ** 3 // 3, 2 * A.nbytes
