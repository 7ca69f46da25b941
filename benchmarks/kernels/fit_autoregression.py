"""Levinson's recursion, from autocorrelations to the coefficients of a predictor."""

import numpy as np


def fit_autoregression(r):
    order = len(r) - 1
    a = np.zeros(order)
    error = r[0]
    for m in range(order):
        k = (r[m + 1] - a[:m] @ r[m:0:-1]) / error
        a[:m] -= k * a[:m][::-1]
        a[m] = k
        error *= 1 - k * k
    return a, error


def example_fit_autoregression(size="cache"):
    n = {"cache": 1500, "memory": 16_000}[size]
    return (1 / np.sqrt(1.0 + np.arange(n + 1)),)


def cost(r):
    return 2 * len(r) ** 2, 2 * r.nbytes
