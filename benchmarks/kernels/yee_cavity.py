"""Maxwell's equations on a staggered grid, in a dielectric with a point source."""

import numpy as np


def yee_cavity(ez, hx, hy, inverse_eps, pulse, courant):
    i, j = ez.shape[0] // 2, ez.shape[1] // 2
    for t in range(len(pulse)):
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        curl = hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1]
        ez[1:-1, 1:-1] += courant * inverse_eps[1:-1, 1:-1] * curl
        ez[i, j] += pulse[t]


def example_yee_cavity(size="cache"):
    n, m, steps = {"cache": (130, 150, 80), "memory": (1400, 1500, 8)}[size]
    random = np.random.default_rng(0)
    fields = random.random((n, m)), random.random((n, m - 1)), random.random((n - 1, m))
    return *fields, random.uniform(0.3, 1, (n, m)), np.sin(0.2 * np.arange(steps)), 0.5


def cost(ez, hx, hy, inverse_eps, pulse, courant):
    return 12 * ez.size * len(pulse), 7 * ez.nbytes
