"""The intensity that atoms scatter in each direction, as a sum of complex phases."""

import numpy as np


def structure_factor(q, atoms, form):
    amplitude = np.exp(1j * (q @ atoms.T)) @ form
    return np.abs(amplitude) ** 2


def example_structure_factor(size="cache"):
    directions, n = {"cache": (400, 400), "memory": (2000, 2400)}[size]
    random = np.random.default_rng(0)
    return (
        random.normal(size=(directions, 3)),
        10 * random.random((n, 3)),
        random.random(n) + 0.1j * random.random(n),
    )


def cost(q, atoms, form):
    return 15 * len(q) * len(atoms), q.nbytes + atoms.nbytes + form.nbytes + 8 * len(q)
