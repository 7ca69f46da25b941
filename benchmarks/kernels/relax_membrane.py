"""Jacobi iteration for a loaded membrane."""

import numpy as np


def relax_membrane(u, load, h, sweeps):
    for _ in range(sweeps):
        u[1:-1, 1:-1] = 0.25 * (
            u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + h * h * load[1:-1, 1:-1]
        )


def example_relax_membrane(size="cache"):
    n, sweeps = {"cache": (180, 80), "memory": (2100, 8)}[size]
    random = np.random.default_rng(0)
    return random.random((n, n)), random.random((n, n)), 0.1, sweeps


def cost(u, load, h, sweeps):
    return 6 * u.size * sweeps, 3 * u.nbytes
