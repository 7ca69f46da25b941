"""Solving with packed LU factors: forward, then back."""

import numpy as np


def substitute_twice(LU, b):
    n = len(b)
    x = b.copy()
    for i in range(1, n):
        x[i] -= LU[i, :i] @ x[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - LU[i, i + 1 :] @ x[i + 1 :]) / LU[i, i]
    return x


def example_substitute_twice(size="cache"):
    n = {"cache": 900, "memory": 3500}[size]
    random = np.random.default_rng(0)
    return random.random((n, n)) / n + np.eye(n), 1 + random.random(n)


def cost(LU, b):
    return 2 * LU.size, LU.nbytes + 2 * b.nbytes
