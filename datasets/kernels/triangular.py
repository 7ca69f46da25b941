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
    n = round(2400 * scale**0.5)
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


def whiten(factor, samples):
    """A lower triangular system with many right-hand sides."""
    out = np.empty_like(samples)
    for i in range(len(factor)):
        out[i] = (samples[i] - factor[i, :i] @ out[:i]) / factor[i, i]
    return out


def example_whiten(scale=1.0):
    rng = np.random.default_rng(93)
    n = round(560 * scale**0.5)
    factor = np.tril(rng.random((n, n), dtype=np.float32)) + n * np.eye(n, dtype=np.float32)
    return factor, rng.random((n, 2 * n), dtype=np.float32)


def invert_triangle(upper):
    """The inverse of an upper triangular matrix, a column at a time."""
    inverse = np.zeros_like(upper)
    for j in range(len(upper)):
        inverse[j, j] = 1 / upper[j, j]
        for i in range(j):
            inverse[i, j] = -(inverse[i, i:j] @ upper[i:j, j]) / upper[j, j]
    return inverse


def example_invert_triangle(scale=1.0):
    rng = np.random.default_rng(94)
    n = round(500 * scale**0.5)
    return (np.triu(rng.random((n, n))) + n * np.eye(n),)


def compose_filters(first, second):
    """The product of two lower triangular matrices."""
    out = np.zeros_like(first)
    for i in range(len(first)):
        for k in range(i + 1):
            out[i, : k + 1] += first[i, k] * second[k, : k + 1]
    return out


def example_compose_filters(scale=1.0):
    rng = np.random.default_rng(96)
    n = round(700 * scale**0.5)
    return np.tril(rng.random((n, n))), np.tril(rng.random((n, n)))
