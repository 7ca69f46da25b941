"""A correlation matrix, of which only one triangle is computed."""

import numpy as np


def correlate_columns(D):
    n, m = D.shape
    Z = D - D.mean(axis=0)
    Z /= np.sqrt((Z * Z).sum(axis=0))
    C = np.empty((m, m))
    for c in range(m):
        C[c, c:] = Z[:, c] @ Z[:, c:]
        C[c:, c] = C[c, c:]
    return C


def example_correlate_columns(size="cache"):
    n, m = {"cache": (600, 250), "memory": (25_000, 160)}[size]
    random = np.random.default_rng(0)
    return (random.random((n, m)) + random.random((n, 1)),)


def cost(D):
    return D.size * (D.shape[1] + 5), D.nbytes + 8 * D.shape[1] ** 2
