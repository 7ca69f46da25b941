"""The best order for a chain of products: dynamic programming over intervals."""

import numpy as np


def cheapest_brackets(dims):
    n = len(dims) - 1
    best = np.zeros((n, n), np.int64)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            joined = dims[i] * dims[j + 1] * dims[i + 1 : j + 1]
            best[i, j] = np.min(best[i, i:j] + best[i + 1 : j + 1, j] + joined)
    return best


def example_cheapest_brackets(size="cache"):
    n = {"cache": 70, "memory": 300}[size]
    return (np.random.default_rng(0).integers(5, 200, n + 1),)


def cost(dims):
    return 4 * len(dims) ** 3 // 6, 8 * len(dims) ** 2
