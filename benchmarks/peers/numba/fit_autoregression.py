"""Reversed slices become loops."""

import numpy as np


def fit_autoregression(r):
    order = len(r) - 1
    a, spare = np.zeros(order), np.zeros(order)
    backwards = r[::-1].copy()
    error = r[0]
    for m in range(order):
        recent, total = backwards[order - m :], 0.0
        for i in range(m):
            total += a[i] * recent[i]
        k = (r[m + 1] - total) / error
        for i in range(m):
            spare[i] = a[i] - k * a[np.uint64(m - 1 - i)]
        a, spare = spare, a
        a[m] = k
        error *= 1 - k * k
    return a, error
