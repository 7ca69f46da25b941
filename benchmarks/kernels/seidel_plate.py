"""Over-relaxed Gauss-Seidel sweeps: slices where they are allowed, then a loop along the row."""

import numpy as np


def seidel_plate(u, omega, sweeps):
    rows, columns = u.shape
    w = omega / 4
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            u[i, 1:-1] = (1 - omega) * u[i, 1:-1] + w * (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, 2:])
            for j in range(1, columns - 1):
                u[i, j] += w * u[i, j - 1]


def example_seidel_plate(size="cache"):
    n, sweeps = {"cache": (90, 7), "memory": (900, 1)}[size]
    return np.random.default_rng(0).random((n, n)), 1.3, sweeps


def cost(u, omega, sweeps):
    return 7 * u.size * sweeps, 2 * u.nbytes
