"""A rank-k update of the lower triangle of a scatter matrix that forgets."""

import numpy as np


def fading_scatter(S, X, keep):
    for r in range(len(S)):
        S[r, : r + 1] *= keep
        for k in range(len(X)):
            S[r, : r + 1] += X[k, r] * X[k, : r + 1]


def example_fading_scatter(size="cache"):
    n, rank = {"cache": (160, 50), "memory": (2400, 40)}[size]
    random = np.random.default_rng(0)
    return random.random((n, n)), random.random((rank, n)), 0.9


def cost(S, X, keep):
    return S.size * len(X), S.nbytes + X.nbytes
