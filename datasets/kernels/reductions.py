"""Reductions along rows and columns, and the normalisations built on them."""

from typing import Literal

import numpy as np


def column_range(counts):
    return counts.max(axis=0) - counts.min(axis=0)


def example_column_range(scale=1.0):
    rng = np.random.default_rng(45)
    return (rng.integers(0, 10**6, (round(120_000 * scale), 96), dtype=np.int32),)


def standardise_columns(x):
    centred = x - x.mean(axis=0)
    return 50 + 10 * centred / np.sqrt((centred**2).mean(axis=0))


def example_standardise_columns(scale=1.0, variant: Literal["C", "F"] = "C"):
    rng = np.random.default_rng(49)
    n = round(900 * scale**0.5)
    return (np.asarray(rng.random((4 * n, n)), order=variant),)


def balance_table(table, rounds):
    """Iterative proportional fitting to unit margins."""
    for _ in range(rounds):
        table /= table.sum(axis=1, keepdims=True)
        table /= table.sum(axis=0, keepdims=True)


def example_balance_table(scale=1.0):
    rng = np.random.default_rng(50)
    n = round(1200 * scale**0.5)
    return 0.1 + rng.random((n, n)), 5


def chi_squared(observed, expected):
    usable = expected > 1.1
    return np.sum((observed[usable] - expected[usable]) ** 2 / expected[usable])


def example_chi_squared(scale=1.0, variant: Literal["contiguous", "strided"] = "contiguous"):
    rng = np.random.default_rng(46)
    step = 3 if variant == "strided" else 1
    n = round(3_000_000 * scale)
    return rng.random(n)[::step], (1 + rng.random(n))[::step]
