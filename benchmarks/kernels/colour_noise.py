"""White noise times a lower triangular factor, in place, from the last row up."""

import numpy as np


def colour_noise(L, Z):
    for i in range(len(L) - 1, -1, -1):
        Z[i, :] = L[i, : i + 1] @ Z[: i + 1, :]


def example_colour_noise(size="cache"):
    n, samples = {"cache": (300, 500), "memory": (200, 24_000)}[size]
    random = np.random.default_rng(0)
    return np.tril(random.random((n, n))), random.normal(size=(n, samples))


def cost(L, Z):
    return len(L) * Z.size, L.nbytes // 2 + 2 * Z.nbytes
