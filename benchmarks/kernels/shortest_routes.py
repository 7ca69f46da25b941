"""All shortest paths, allowing one more stopover at a time."""

import numpy as np


def shortest_routes(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k, None] + d[k, :])


def example_shortest_routes(size="cache"):
    n = {"cache": 230, "memory": 800}[size]
    d = np.random.default_rng(0).integers(1, 1000, (n, n), np.int32)
    np.fill_diagonal(d, 0)
    return (d,)


def cost(d):
    return 2 * len(d) ** 3, 2 * d.nbytes
