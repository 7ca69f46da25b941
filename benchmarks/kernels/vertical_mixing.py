"""Implicit mixing in every column of an atmosphere: tridiagonal solves over the last axis."""

import numpy as np


def vertical_mixing(theta, K, dt):
    levels = theta.shape[2]
    c = np.empty_like(theta)
    above = dt * K[:, :, 1]
    c[:, :, 0] = above / (1 + above)
    theta[:, :, 0] /= 1 + above
    for k in range(1, levels):
        below = dt * K[:, :, k]
        above = dt * K[:, :, k + 1]
        pivot = 1 / (1 + above + below * (1 - c[:, :, k - 1]))
        c[:, :, k] = above * pivot
        theta[:, :, k] = (theta[:, :, k] + below * theta[:, :, k - 1]) * pivot
    for k in range(levels - 2, -1, -1):
        theta[:, :, k] += c[:, :, k] * theta[:, :, k + 1]


def example_vertical_mixing(size="cache"):
    n, levels = {"cache": (60, 50), "memory": (230, 70)}[size]
    random = np.random.default_rng(0)
    return 280 + 30 * random.random((n, n, levels)), random.random((n, n, levels + 1)), 2.0


def cost(theta, K, dt):
    return 13 * theta.size, 2 * theta.nbytes + K.nbytes
