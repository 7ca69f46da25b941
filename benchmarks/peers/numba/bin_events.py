"""One loop, with a histogram for each part of the events."""

import numpy as np
from numba import prange

PARTS = 4


def bin_events(x, y, energy, bins):
    counts, totals = np.zeros((PARTS, bins, bins)), np.zeros((PARTS, bins, bins))
    for part in prange(PARTS):
        for p in range(len(x) * part // PARTS, len(x) * (part + 1) // PARTS):
            i, j = int(x[p] * bins), int(y[p] * bins)
            counts[part, i, j] += 1
            totals[part, i, j] += energy[p]
    return totals.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
