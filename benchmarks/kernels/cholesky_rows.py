"""A Cholesky factor, in place, row by row with dot products."""

import numpy as np


def cholesky_rows(A):
    for i in range(len(A)):
        for j in range(i):
            A[i, j] = (A[i, j] - A[i, :j] @ A[j, :j]) / A[j, j]
        A[i, i] = np.sqrt(A[i, i] - A[i, :i] @ A[i, :i])


def example_cholesky_rows(size="cache"):
    n = {"cache": 130, "memory": 560}[size]
    A = np.random.default_rng(0).random((n, n))
    return (A + A.T + 2 * n * np.eye(n),)


def cost(A):
    return len(A) ** 3 // 3, A.nbytes
