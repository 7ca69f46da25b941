"""Heat conduction in a block that conducts differently along each axis."""

import numpy as np


def heat_block(T, kx, ky, kz, steps):
    new = T.copy()
    for _ in range(steps):
        c = T[1:-1, 1:-1, 1:-1]
        new[1:-1, 1:-1, 1:-1] = (
            c
            + kx * (T[2:, 1:-1, 1:-1] - 2 * c + T[:-2, 1:-1, 1:-1])
            + ky * (T[1:-1, 2:, 1:-1] - 2 * c + T[1:-1, :-2, 1:-1])
            + kz * (T[1:-1, 1:-1, 2:] - 2 * c + T[1:-1, 1:-1, :-2])
        )
        T, new = new, T
    return T


def example_heat_block(size="cache"):
    n, steps = {"cache": (36, 30), "memory": (160, 3)}[size]
    return 280 + 40 * np.random.default_rng(0).random((n, n, n)), 0.1, 0.12, 0.08, steps


def cost(T, kx, ky, kz, steps):
    return 13 * T.size * steps, 2 * T.nbytes
