"""A weighted histogram in two dimensions, with the mean energy in each bin."""

import numpy as np


def bin_events(x, y, energy, bins):
    cell = (x * bins).astype(np.int64) * bins + (y * bins).astype(np.int64)
    counts = np.bincount(cell, minlength=bins * bins)
    totals = np.bincount(cell, weights=energy, minlength=bins * bins)
    return (totals / np.maximum(counts, 1)).reshape(bins, bins)


def example_bin_events(size="cache"):
    n, bins = {"cache": (300_000, 50), "memory": (4_000_000, 300)}[size]
    random = np.random.default_rng(0)
    return random.random(n), random.random(n), random.exponential(size=n), bins


def cost(x, y, energy, bins):
    return 4 * x.size, 3 * x.nbytes + 8 * bins**2
