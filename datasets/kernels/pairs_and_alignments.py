"""Sums over pairs, and tables of dynamic programming."""

import numpy as np


def phase_coupling(phases, weights, natural, steps):
    """Kuramoto oscillators with a dense network of couplings."""
    for _ in range(steps):
        pull = np.sum(weights * np.sin(phases[None, :] - phases[:, None]), axis=1)
        phases += 0.01 * (natural + pull / len(phases))


def example_phase_coupling(scale=1.0):
    rng = np.random.default_rng(3019)
    n = round(600 * scale**0.5)
    return 1 + rng.random(n), rng.random((n, n)), 1 + rng.random(n), 4


def contact_counts(x, y, z, cutoff):
    """Count the contacts of each site of a lattice polymer, visiting each pair once."""
    counts = np.zeros(len(x), np.int64)
    for i in range(len(x) - 1):
        near = (x[i + 1 :] - x[i]) ** 2 + (y[i + 1 :] - y[i]) ** 2 + (
            z[i + 1 :] - z[i]
        ) ** 2 < cutoff
        counts[i] += near.sum()
        counts[i + 1 :] += near
    return counts


def example_contact_counts(scale=1.0):
    rng = np.random.default_rng(3020)
    n = round(4500 * scale**0.5)
    return *(rng.integers(0, 60, n, dtype=np.int32) for _ in range(3)), 50


def shepard_surface(gx, gy, sx, sy, heights):
    """Inverse-distance weighting on a grid, one station at a time."""
    top, bottom = np.zeros((len(gy), len(gx))), np.zeros((len(gy), len(gx)))
    for s in range(len(heights)):
        weight = 1 / (1e-3 + (gx[None, :] - sx[s]) ** 2 + (gy[:, None] - sy[s]) ** 2)
        top += weight * heights[s]
        bottom += weight
    return top / bottom


def example_shepard_surface(scale=1.0):
    rng = np.random.default_rng(3021)
    axis = np.linspace(0, 1, round(420 * scale**0.5))
    return axis, axis.copy(), rng.random(40), rng.random(40), 1 + rng.random(40)


def flock_headings(positions, velocities, sight):
    """Align each bird with those in sight."""
    gaps = np.abs(positions[:, None, :] - positions[None, :, :]).max(axis=2)
    seen = (gaps < sight).astype(np.float64)
    mean = seen @ velocities / seen.sum(axis=1)[:, None]
    return mean / np.sqrt(np.sum(mean**2, axis=1))[:, None]


def example_flock_headings(scale=1.0):
    rng = np.random.default_rng(3022)
    n = round(1500 * scale**0.5)
    return rng.random((n, 2)), 0.2 + rng.random((n, 2)), 0.1


def coagulate_sizes(rates, numbers, dt):
    """A step of Smoluchowski's equation for the number of clusters of each size."""
    gain = np.zeros_like(numbers)
    for i in range(len(numbers) - 1):
        rest = len(numbers) - i - 1
        gain[i + 1 :] += 0.5 * numbers[i] * rates[i, :rest] * numbers[:rest]
    return numbers + dt * (gain - numbers * (rates @ numbers))


def example_coagulate_sizes(scale=1.0):
    rng = np.random.default_rng(3023)
    n = round(2000 * scale**0.5)
    return rng.random((n, n)), 0.5 + rng.random(n), 0.1 / n


def leash_by_diagonals(a, b):
    """The discrete Frechet distance of two signals, an antidiagonal at a time."""
    n = len(a)
    older, old = np.full(n + 1, 1e9), np.full(n + 1, 1e9)
    older[0] = 0.0
    for d in range(2 * n - 1):
        lo, hi = max(0, d - n + 1), min(d, n - 1) + 1
        gap = np.abs(a[lo:hi] - b[d - hi + 1 : d - lo + 1][::-1])
        best = np.minimum(np.minimum(old[lo:hi], old[lo + 1 : hi + 1]), older[lo:hi])
        older[:] = old
        old[lo + 1 : hi + 1] = np.maximum(gap, best)
    return old[n]


def example_leash_by_diagonals(scale=1.0):
    rng = np.random.default_rng(3024)
    n = round(2400 * scale**0.5)
    return rng.random(n), rng.random(n)


def segment_signal(signal, penalty):
    """The least cost of cutting each prefix of a signal into constant pieces."""
    n = len(signal)
    sums, best = np.zeros(n + 1), np.zeros(n + 1)
    sums[1:] = np.cumsum(signal)
    for t in range(1, n + 1):
        fit = (sums[t] - sums[:t]) ** 2 / (t - np.arange(t))
        best[t] = np.min(best[:t] - fit) + penalty
    return best


def example_segment_signal(scale=1.0):
    rng = np.random.default_rng(3025)
    return 2 + rng.random(round(3000 * scale**0.5)), 0.5


def savings_policy(utility, transitions, value, rounds):
    """Value iteration over income and wealth, choosing the next period's wealth."""
    for _ in range(rounds):
        expected = 0.95 * (transitions @ value)
        value[:] = np.max(utility + expected[:, None, :], axis=2)


def example_savings_policy(scale=1.0):
    rng = np.random.default_rng(3026)
    n = round(320 * scale**0.5)
    return rng.random((7, n, n)), rng.dirichlet(np.ones(7), 7), rng.random((7, n)), 10


def largest_clear_square(blocked):
    """The side of the largest free square that ends at each cell, and the best of each row."""
    side = 1 - blocked.astype(np.int32)
    for i in range(1, side.shape[0]):
        for j in range(1, side.shape[1]):
            if not blocked[i, j]:
                side[i, j] = 1 + min(side[i - 1, j], side[i, j - 1], side[i - 1, j - 1])
    return side, side.max(axis=1)


def example_largest_clear_square(scale=1.0):
    rng = np.random.default_rng(3027)
    n = round(780 * scale**0.5)
    return (rng.random((n, n)) < 0.05,)


def default_counts(chances):
    """The distribution of the number of defaults in each scenario, adding a loan at a time."""
    scenarios, loans = chances.shape
    table = np.zeros((scenarios, loans + 1))
    table[:, 0] = 1.0
    for k in range(loans):
        p = chances[:, k : k + 1]
        table[:, 1 : k + 2] = (1 - p) * table[:, 1 : k + 2] + p * table[:, : k + 1]
        table[:, 0] *= 1 - chances[:, k]
    return table


def example_default_counts(scale=1.0):
    rng = np.random.default_rng(3028)
    return (0.2 + 0.5 * rng.random((round(3000 * scale), 80)),)
