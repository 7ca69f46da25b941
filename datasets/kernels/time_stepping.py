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
    n = round(2300 * scale**0.5)
    return rng.random((n, n)), 0.2, 6


def heat2d__loops(u, alpha, steps):
    new = u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                new[i, j] = u[i, j] + alpha * (around - 4 * u[i, j])
        u, new = new, u
    return u


def example_heat2d__loops(scale=1.0):
    rng = np.random.default_rng(89)
    n = round(370 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), 0.2, 6


def shallow_water(h, u, v, dt, steps):
    """Linear waves with bottom drag on a staggered grid."""
    for _ in range(steps):
        u[:, 1:-1] = 0.99 * u[:, 1:-1] - 9.81 * dt * (h[:, 1:] - h[:, :-1])
        v[1:-1, :] = 0.99 * v[1:-1, :] - 9.81 * dt * (h[1:, :] - h[:-1, :])
        h -= dt * (u[:, 1:] - u[:, :-1] + v[1:, :] - v[:-1, :])


def example_shallow_water(scale=1.0):
    rng = np.random.default_rng(15)
    n = round(1900 * scale**0.5)
    u, v = np.zeros((n, n + 1), np.float32), np.zeros((n + 1, n), np.float32)
    return 1 + rng.random((n, n), dtype=np.float32), u, v, 0.05, 8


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
    return rng.random((round(176 * scale ** (1 / 3)),) * 3, dtype=np.float32), 0.05, 6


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


def river_oxygen(waste, oxygen, courant, steps):
    """Waste drifts downstream from an outfall, and uses oxygen as it decays."""
    for _ in range(steps):
        waste[1:] = (0.99 - courant) * waste[1:] + courant * waste[:-1]
        oxygen[1:] = (0.98 - courant) * oxygen[1:] + courant * oxygen[:-1] + 0.2 - 0.01 * waste[1:]
        waste[0] = 1.0


def example_river_oxygen(scale=1.0):
    rng = np.random.default_rng(90)
    n = round(2_600_000 * scale)
    return rng.random(n), 8 + rng.random(n), 0.4, 12


def ginzburg_landau(a, dt, steps):
    """The amplitude of an oscillating medium."""
    for _ in range(steps):
        mid = a[1:-1, 1:-1]
        curvature = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * mid
        power = mid.real**2 + mid.imag**2
        a[1:-1, 1:-1] = mid + dt * (mid + (1 + 0.5j) * curvature - (1 - 1j) * power * mid)


def example_ginzburg_landau(scale=1.0):
    rng = np.random.default_rng(91)
    n = round(1000 * scale**0.5)
    return np.exp(1j * rng.random((n, n))).astype(np.complex64), 0.05, 6


def erode_slopes(height, rate, steps):
    """Soil creeps downhill, and faster where it is steep."""
    for _ in range(steps):
        east = height[1:-1, 1:] - height[1:-1, :-1]
        south = height[1:, 1:-1] - height[:-1, 1:-1]
        east, south = east * (1 + east * east), south * (1 + south * south)
        height[1:-1, 1:-1] += rate * (east[:, 1:] - east[:, :-1] + south[1:] - south[:-1])


def example_erode_slopes(scale=1.0):
    rng = np.random.default_rng(92)
    n = round(800 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), 0.05, 32
