"""Stencils written element by element."""

import numpy as np


def convolve1d(signal, taps):
    out = np.zeros(len(signal) - len(taps) + 1)
    for i in range(len(out)):
        total = 0.0
        for k in range(len(taps)):
            total += taps[k] * signal[i + k]
        out[i] = total
    return out


def example_convolve1d(scale=1.0):
    rng = np.random.default_rng(6)
    return rng.random(round(500_000 * scale)), rng.random(5)


def upwind_by_columns(q, cx, cy):
    """Translated from Fortran, with the first index still innermost."""
    out = q.copy()
    for j in range(1, q.shape[1]):
        for i in range(1, q.shape[0]):
            out[i, j] = (1 - cx - cy) * q[i, j] + cx * q[i - 1, j] + cy * q[i, j - 1]
    return out


def example_upwind_by_columns(scale=1.0):
    rng = np.random.default_rng(7)
    n = round(1100 * scale**0.5)
    return rng.random((n, n)), 0.3, 0.2


def relax_in_place(u, sweeps):
    """Each point sees the new values of the points before it."""
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def example_relax_in_place(scale=1.0):
    rng = np.random.default_rng(9)
    n = round(660 * scale**0.5)
    return rng.random((n, n)), 3
