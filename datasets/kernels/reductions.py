"""Reductions along rows and columns, and the normalisations built on them."""

import numpy as np


def row_rms(x):
    return np.sqrt(np.mean(x * x, axis=1))


def example_row_rms(scale=1.0):
    rng = np.random.default_rng(44)
    n = round(3200 * scale**0.5)
    return (rng.random((n, n), dtype=np.float32),)


def column_range(counts):
    return counts.max(axis=0) - counts.min(axis=0)


def example_column_range(scale=1.0):
    rng = np.random.default_rng(45)
    return (rng.integers(0, 10**6, (round(100_000 * scale), 96), dtype=np.int32),)


def chi_squared(observed, expected):
    return np.sum((observed - expected) ** 2 / expected)


def example_chi_squared(scale=1.0):
    rng = np.random.default_rng(46)
    n = round(4_000_000 * scale)
    return rng.random(n), 1 + rng.random(n)


def zonal_mean(field, area):
    return np.sum(field * area[None, :, None], axis=1) / area.sum()


def example_zonal_mean(scale=1.0):
    rng = np.random.default_rng(47)
    n = round(180 * scale ** (1 / 3))
    return rng.random((n, n, n)), rng.random(n)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def example_softmax(scale=1.0):
    rng = np.random.default_rng(48)
    return (rng.standard_normal((round(6000 * scale), 500), dtype=np.float32),)


def standardise_columns(x):
    centred = x - x.mean(axis=0)
    return 50 + 10 * centred / np.sqrt((centred**2).mean(axis=0))


def example_standardise_columns(scale=1.0):
    rng = np.random.default_rng(49)
    n = round(700 * scale**0.5)
    return (rng.random((4 * n, n)),)


def balance_table(table, rounds):
    """Iterative proportional fitting to unit margins."""
    for _ in range(rounds):
        table /= table.sum(axis=1, keepdims=True)
        table /= table.sum(axis=0, keepdims=True)


def example_balance_table(scale=1.0):
    rng = np.random.default_rng(50)
    n = round(900 * scale**0.5)
    return 0.1 + rng.random((n, n)), 5
