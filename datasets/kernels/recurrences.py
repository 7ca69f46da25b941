"""Loops that carry a value along one axis, and dynamic programming."""

from typing import Literal

import numpy as np


def soil_moisture(rain, capacity):
    """Sequential down the rows, independent across them."""
    water = np.zeros_like(rain)
    for day in range(1, rain.shape[0]):
        water[day] = np.minimum(0.9 * water[day - 1] + rain[day], capacity)
    return water


def example_soil_moisture(scale=1.0, variant: Literal["C", "F"] = "C"):
    rng = np.random.default_rng(57)
    n = round(2600 * scale**0.5)
    rain = np.asarray(rng.random((n, n), dtype=np.float32), order=variant)
    return rain, 3 + 4 * rng.random(n, dtype=np.float32)


def low_pass(channels, alpha):
    """Sequential along each row."""
    out = np.empty_like(channels)
    for c in range(channels.shape[0]):
        level = channels[c, 0]
        for t in range(channels.shape[1]):
            level += alpha * (channels[c, t] - level)
            out[c, t] = level
    return out


def example_low_pass(scale=1.0):
    rng = np.random.default_rng(58)
    return rng.random((64, round(24_000 * scale))), 0.1


def chebyshev_series(coefficients, x):
    """Clenshaw's recurrence."""
    b1 = np.zeros_like(x)
    b2 = np.zeros_like(x)
    for k in range(len(coefficients) - 1, 0, -1):
        b1, b2 = coefficients[k] + 2 * x * b1 - b2, b1
    return coefficients[0] + x * b1 - b2


def example_chebyshev_series(scale=1.0):
    rng = np.random.default_rng(59)
    return 0.5 ** np.arange(40), rng.uniform(-1, 1, round(500_000 * scale))


def smooth_tracks(readings, noise):
    """A scalar Kalman filter down each column, and the smoother back up it."""
    mean, spread = readings.copy(), noise.copy()
    for t in range(1, len(readings)):
        gain = (spread[t - 1] + 0.1) / (spread[t - 1] + 0.1 + noise[t])
        mean[t] = mean[t - 1] + gain * (readings[t] - mean[t - 1])
        spread[t] = gain * noise[t]
    for t in range(len(readings) - 2, -1, -1):
        mean[t] += spread[t] / (spread[t] + 0.1) * (mean[t + 1] - mean[t])
    return mean


def example_smooth_tracks(scale=1.0):
    rng = np.random.default_rng(82)
    shape = (48, round(36_000 * scale))
    return rng.random(shape), 0.5 + rng.random(shape)


def swing_pendulums(angle, speed, dt, steps):
    """An ensemble of small equations, one member at a time."""
    for i in range(len(angle)):
        q, p = angle[i], speed[i]
        for _ in range(steps):
            p -= dt * q * (1 - q * q / 6)
            q += dt * p
        angle[i], speed[i] = q, p


def example_swing_pendulums(scale=1.0):
    rng = np.random.default_rng(83)
    n = round(16_000 * scale)
    return rng.random(n), 0.5 * rng.random(n), 0.01, 100
