"""Spectral elements: a small matrix applied along both axes of many small blocks."""

import numpy as np


def element_gradients(u, D, metric):
    return metric * (D @ u) + u @ D.T


def example_element_gradients(size="cache"):
    elements = {"cache": 2000, "memory": 30_000}[size]
    random = np.random.default_rng(0)
    shape = elements, 12, 12
    return random.random(shape), random.random((12, 12)), random.random(shape)


def cost(u, D, metric):
    return u.size * (4 * len(D) + 2), 3 * u.nbytes
