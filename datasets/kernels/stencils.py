"""Stencils without a time loop, written with slices."""

import numpy as np


def poisson_sweep3d(u, f, out, h2):
    out[1:-1, 1:-1, 1:-1] = (
        u[:-2, 1:-1, 1:-1]
        + u[2:, 1:-1, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, 1:-1, :-2]
        + u[1:-1, 1:-1, 2:]
        + h2 * f[1:-1, 1:-1, 1:-1]
    ) / 6


def example_poisson_sweep3d(scale=1.0):
    rng = np.random.default_rng(3)
    shape = (round(150 * scale ** (1 / 3)),) * 3
    return rng.random(shape), rng.random(shape), np.zeros(shape), 0.01


def restrict2d(fine):
    """Full weighting onto the next coarser multigrid level."""
    rows = 0.25 * fine[:-2:2] + 0.5 * fine[1:-1:2] + 0.25 * fine[2::2]
    return 0.25 * rows[:, :-2:2] + 0.5 * rows[:, 1:-1:2] + 0.25 * rows[:, 2::2]


def example_restrict2d(scale=1.0):
    rng = np.random.default_rng(4)
    n = 2 * round(1200 * scale**0.5) + 1
    return (rng.random((n, n)),)


def prolong2d(coarse):
    """Bilinear interpolation onto the next finer multigrid level."""
    n, m = coarse.shape
    wide = np.empty((n, 2 * m - 1), dtype=coarse.dtype)
    wide[:, ::2] = coarse
    wide[:, 1::2] = 0.5 * (coarse[:, :-1] + coarse[:, 1:])
    fine = np.empty((2 * n - 1, 2 * m - 1), dtype=coarse.dtype)
    fine[::2] = wide
    fine[1::2] = 0.5 * (wide[:-1] + wide[1:])
    return fine


def example_prolong2d(scale=1.0):
    rng = np.random.default_rng(87)
    n = round(1600 * scale**0.5)
    return (rng.random((n, n), dtype=np.float32),)


def flux_divergence3d(q, k):
    """The fluxes through each cell's faces, and what they add up to."""
    fx = k[1:, 1:-1, 1:-1] * (q[1:, 1:-1, 1:-1] - q[:-1, 1:-1, 1:-1])
    fy = k[1:-1, 1:, 1:-1] * (q[1:-1, 1:, 1:-1] - q[1:-1, :-1, 1:-1])
    fz = k[1:-1, 1:-1, 1:] * (q[1:-1, 1:-1, 1:] - q[1:-1, 1:-1, :-1])
    return fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1] + fz[:, :, 1:] - fz[:, :, :-1]


def example_flux_divergence3d(scale=1.0):
    rng = np.random.default_rng(88)
    shape = (round(150 * scale ** (1 / 3)),) * 3
    return np.asfortranarray(rng.random(shape)), np.asfortranarray(rng.random(shape))
