"""Loops that carry a value along one axis, and dynamic programming."""

import numpy as np


def soil_moisture(rain, capacity):
    """Sequential down the rows, independent across them."""
    water = np.zeros_like(rain)
    for day in range(1, rain.shape[0]):
        water[day] = np.minimum(0.9 * water[day - 1] + rain[day], capacity)
    return water


def example_soil_moisture(scale=1.0):
    rng = np.random.default_rng(57)
    n = round(2200 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), 3 + 4 * rng.random(n, dtype=np.float32)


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
    return rng.random((64, round(50_000 * scale))), 0.1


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


def warping_distance(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), 1e30)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            before = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = before + abs(a[i - 1] - b[j - 1])
    return cost[len(a), len(b)]


def example_warping_distance(scale=1.0):
    rng = np.random.default_rng(60)
    n = round(1300 * scale**0.5)
    return rng.random(n), rng.random(n)


def knapsack(weights, values, capacity):
    best = np.zeros((len(weights) + 1, capacity + 1), dtype=np.int64)
    for i in range(len(weights)):
        for room in range(capacity + 1):
            if weights[i] <= room:
                best[i + 1, room] = max(best[i, room], best[i, room - weights[i]] + values[i])
            else:
                best[i + 1, room] = best[i, room]
    return best[len(weights), capacity]


def example_knapsack(scale=1.0):
    rng = np.random.default_rng(61)
    n = round(400 * scale**0.5)
    return rng.integers(1, 60, n), rng.integers(1, 100, n), 12 * n


def seam_costs(energy):
    """The cheapest path from the top row to each pixel."""
    cost = energy.copy()
    for i in range(1, cost.shape[0]):
        above = cost[i - 1]
        cost[i, 1:-1] += np.minimum(above[1:-1], np.minimum(above[:-2], above[2:]))
        cost[i, 0] += min(above[0], above[1])
        cost[i, -1] += min(above[-2], above[-1])
    return cost


def example_seam_costs(scale=1.0):
    rng = np.random.default_rng(62)
    n = round(2200 * scale**0.5)
    return (rng.integers(0, 256, (n, n), dtype=np.int32),)
