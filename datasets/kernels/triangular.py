"""Loops whose bounds depend on an outer index."""

import numpy as np


def solve_renewal(kernel, forcing, h):
    """A Volterra equation of the second kind, by the rectangle rule."""
    y = np.zeros_like(forcing)
    for i in range(len(forcing)):
        memory = 0.0
        for j in range(i):
            memory += kernel[i, j] * y[j]
        y[i] = forcing[i] + h * memory
    return y


def example_solve_renewal(scale=1.0):
    rng = np.random.default_rng(29)
    n = round(3000 * scale**0.5)
    return rng.random((n, n)), rng.random(n), 1 / n


def overlaps(states):
    n = states.shape[0]
    out = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            out[i, j] = np.dot(states[i], states[j])
    return out


def example_overlaps(scale=1.0):
    rng = np.random.default_rng(30)
    n = round(480 * scale**0.5)
    return (rng.random((n, n)),)


def eliminate(a):
    """Gaussian elimination without pivoting."""
    for k in range(a.shape[0] - 1):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k + 1 :] -= factors[:, None] * a[k, k + 1 :]
        a[k + 1 :, k] = 0.0


def example_eliminate(scale=1.0):
    rng = np.random.default_rng(31)
    n = round(440 * scale**0.5)
    return (1 + rng.random((n, n)) + 4 * n * np.eye(n),)


def symmetrise(a):
    for i in range(a.shape[0]):
        for j in range(i):
            mean = 0.5 * (a[i, j] + a[j, i])
            a[i, j] = mean
            a[j, i] = mean


def example_symmetrise(scale=1.0):
    rng = np.random.default_rng(32)
    n = round(2000 * scale**0.5)
    return (rng.random((n, n)),)
