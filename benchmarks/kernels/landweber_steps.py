"""Gradient descent for least squares: products with a matrix and with its transpose."""

import numpy as np


def landweber_steps(A, b, rate, steps):
    x = np.zeros(A.shape[1])
    for _ in range(steps):
        x += rate * (A.T @ (b - A @ x))
    return x


def example_landweber_steps(size="cache"):
    n, m, steps = {"cache": (400, 300, 100), "memory": (3600, 2800, 6)}[size]
    random = np.random.default_rng(0)
    return random.normal(size=(n, m)), random.normal(size=n), 0.2 / n, steps


def cost(A, b, rate, steps):
    return 4 * A.size * steps, A.nbytes
