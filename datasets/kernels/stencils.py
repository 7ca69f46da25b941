"""One sweep of a stencil, written with slices."""

import numpy as np


def smooth1d(x):
    """The seven-point Savitzky-Golay filter."""
    return (
        7 * x[3:-3] + 6 * (x[2:-4] + x[4:-2]) + 3 * (x[1:-5] + x[5:-1]) - 2 * (x[:-6] + x[6:])
    ) / 21


def example_smooth1d(scale=1.0):
    rng = np.random.default_rng(1)
    return (1 + rng.random(round(6_000_000 * scale), dtype=np.float32),)


def variable_diffusion2d(u, k, dt):
    c = u[1:-1, 1:-1]
    kc = k[1:-1, 1:-1]
    north = (k[:-2, 1:-1] + kc) * (u[:-2, 1:-1] - c)
    south = (k[2:, 1:-1] + kc) * (u[2:, 1:-1] - c)
    west = (k[1:-1, :-2] + kc) * (u[1:-1, :-2] - c)
    east = (k[1:-1, 2:] + kc) * (u[1:-1, 2:] - c)
    return c + 0.5 * dt * (north + south + west + east)


def example_variable_diffusion2d(scale=1.0):
    rng = np.random.default_rng(2)
    n = round(1500 * scale**0.5)
    return 1 + rng.random((n, n)), rng.random((n, n)), 0.2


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


def surface_area(height, spacing):
    dy = np.diff(height, axis=0)[:, :-1] / spacing
    dx = np.diff(height, axis=1)[:-1, :] / spacing
    return np.sum(np.sqrt(1 + dx**2 + dy**2)) * spacing**2


def example_surface_area(scale=1.0):
    rng = np.random.default_rng(5)
    n = round(2000 * scale**0.5)
    return rng.random((n, n)), 2.0
