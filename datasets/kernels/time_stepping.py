"""Stencils inside a time loop."""

import numpy as np


def heat2d(u, alpha, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (
            u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        )
    return u


def example_heat2d(scale=1.0):
    rng = np.random.default_rng(14)
    n = round(800 * scale**0.5)
    return rng.random((n, n)), 0.2, 16


def shallow_water(h, u, v, dt, steps):
    """Linear waves with bottom drag on a staggered grid."""
    for _ in range(steps):
        u[:, 1:-1] = 0.99 * u[:, 1:-1] - 9.81 * dt * (h[:, 1:] - h[:, :-1])
        v[1:-1, :] = 0.99 * v[1:-1, :] - 9.81 * dt * (h[1:, :] - h[:-1, :])
        h -= dt * (u[:, 1:] - u[:, :-1] + v[1:, :] - v[:-1, :])


def example_shallow_water(scale=1.0):
    rng = np.random.default_rng(15)
    n = round(700 * scale**0.5)
    u, v = np.zeros((n, n + 1), np.float32), np.zeros((n + 1, n), np.float32)
    return 1 + rng.random((n, n), dtype=np.float32), u, v, 0.05, 20


def tumour_growth3d(c, rate, steps):
    """The Fisher equation, with two grids that change places."""
    new = c.copy()
    for _ in range(steps):
        mid = c[1:-1, 1:-1, 1:-1]
        around = c[:-2, 1:-1, 1:-1] + c[2:, 1:-1, 1:-1] + c[1:-1, :-2, 1:-1] + c[1:-1, 2:, 1:-1]
        around += c[1:-1, 1:-1, :-2] + c[1:-1, 1:-1, 2:]
        new[1:-1, 1:-1, 1:-1] = 0.4 * mid + 0.1 * around + rate * mid * (1 - mid)
        c, new = new, c
    return c


def example_tumour_growth3d(scale=1.0):
    rng = np.random.default_rng(16)
    return rng.random((round(110 * scale ** (1 / 3)),) * 3, dtype=np.float32), 0.05, 8


def cool_rod(temperature, threshold):
    """Step until the hottest point is below the threshold."""
    steps = 0
    while temperature.max() > threshold:
        temperature[1:-1] = 0.3 * (temperature[:-2] + temperature[1:-1] + temperature[2:])
        steps += 1
    return steps


def example_cool_rod(scale=1.0):
    rng = np.random.default_rng(17)
    temperature = rng.random(round(300_000 * scale))
    temperature[0] = temperature[-1] = 0.0
    return temperature, 0.03
