"""Tables in which each entry depends on earlier ones."""

import numpy as np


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
    n = round(950 * scale**0.5)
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
    n = round(300 * scale**0.5)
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
    n = round(2600 * scale**0.5)
    return (rng.integers(0, 256, (n, n), dtype=np.int32),)


def common_subsequence(a, b):
    length = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                length[i + 1, j + 1] = length[i, j] + 1
            else:
                length[i + 1, j + 1] = max(length[i, j + 1], length[i + 1, j])
    return length


def example_common_subsequence(scale=1.0):
    rng = np.random.default_rng(84)
    n = round(720 * scale**0.5)
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, 2 * n, dtype=np.uint8)


def arrival_times(time, slowness):
    """One sweep of the eikonal equation, away from the first row and column."""
    for i in range(1, time.shape[0]):
        for j in range(1, time.shape[1]):
            a, b, s = time[i - 1, j], time[i, j - 1], slowness[i, j]
            gap = min(abs(a - b), s)
            time[i, j] = min(a, b) + 0.5 * (gap + np.sqrt(2 * s * s - gap * gap))


def example_arrival_times(scale=1.0):
    rng = np.random.default_rng(85)
    n = round(390 * scale**0.5)
    return rng.random((n, 4 * n)), 1 + rng.random((n, 4 * n))
