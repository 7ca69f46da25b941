"""Compressed rows, gathers and scatters."""

from typing import Literal

import numpy as np


def pattern(rng, n, mean, kind):
    """Where each of `n` rows starts, and its columns. Rows have about `mean` entries.

    Skewed rows are sorted by length, so that the first half of them hold nearly all the entries.
    """
    if kind == "skewed":
        share = np.exp(-12 * np.arange(n) / n)
        lengths = 1 + ((mean - 1) * n * share / share.sum()).astype(np.int64)
    elif kind == "random":
        lengths = rng.geometric(1 / mean, n)
    else:
        lengths = np.full(n, mean)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    if kind == "banded":
        columns = (np.arange(n)[:, None] + np.arange(mean) - mean // 2).ravel() % n
    else:
        columns = rng.integers(0, n, starts[-1])
    return starts, columns.astype(np.int32)


def csr_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        total = 0.0
        for p in range(starts[i], starts[i + 1]):
            total += values[p] * x[columns[p]]
        y[i] = total
    return y


def example_csr_product(scale=1.0, variant: Literal["even", "skewed", "banded", "random"] = "even"):
    rng = np.random.default_rng(33)
    n = round(64_000 * scale)
    starts, columns = pattern(rng, n, 40, variant)
    return starts, columns, rng.random(len(columns)), rng.random(n)


def csr_gradient(starts, columns, values, x, upstream):
    """The gradients of `csr_product` with respect to the vector and the entries."""
    by_x, by_values = np.zeros_like(x), np.empty_like(values)
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            by_x[columns[p]] += values[p] * upstream[i]
            by_values[p] = x[columns[p]] * upstream[i]
    return by_x, by_values


def example_csr_gradient(scale=1.0):
    rng = np.random.default_rng(34)
    n = round(50_000 * scale)
    starts, columns = pattern(rng, n, 20, "random")
    return starts, columns, rng.random(len(columns)), rng.random(n), rng.random(n)


def gather_features(starts, neighbours, features):
    """Sum the rows of each node's neighbours."""
    out = np.zeros_like(features)
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            out[i] += features[neighbours[p]]
    return out


def example_gather_features(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(35)
    n = round(22_000 * scale)
    return *pattern(rng, n, 24, variant), rng.random((n, 32), dtype=np.float32)


def segment_shares(starts, scores):
    """A softmax within each segment."""
    shares = np.empty_like(scores)
    for i in range(len(starts) - 1):
        weights = np.exp(scores[starts[i] : starts[i + 1]])
        shares[starts[i] : starts[i + 1]] = weights / weights.sum()
    return shares


def example_segment_shares(scale=1.0):
    rng = np.random.default_rng(73)
    starts, _ = pattern(rng, round(30_000 * scale), 50, "random")
    return starts, rng.standard_normal(starts[-1])


def burst_likelihood(starts, delays, rates):
    """For each burst of photons, the log-likelihood of a decay on a flat background."""
    out = np.empty_like(rates)
    for i in range(len(rates)):
        burst = delays[starts[i] : starts[i + 1]]
        out[i] = np.sum(np.log(1 + rates[i] * np.exp(-rates[i] * burst)))
    return out


def example_burst_likelihood(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(74)
    n = round(16_000 * scale)
    starts, _ = pattern(rng, n, 80, variant)
    return starts, rng.random(starts[-1]), 1 + rng.random(n)


def rating_errors(starts, items, ratings, tastes, traits):
    """A product of two dense factors, sampled where a sparse matrix has entries."""
    errors = np.zeros(len(tastes))
    for user in range(len(tastes)):
        for p in range(starts[user], starts[user + 1]):
            errors[user] += (ratings[p] - tastes[user] @ traits[items[p]]) ** 2
    return errors


def example_rating_errors(scale=1.0):
    rng = np.random.default_rng(75)
    n = round(12_000 * scale)
    starts, items = pattern(rng, n, 30, "skewed")
    return starts, items, rng.random(len(items)), rng.random((n, 24)), rng.random((n, 24))


def interpolate_mesh(values, corners, weights):
    return (values[corners] * weights).sum(axis=1)


def example_interpolate_mesh(scale=1.0, variant: Literal["random", "banded"] = "random"):
    rng = np.random.default_rng(36)
    n = round(800_000 * scale)
    _, corners = pattern(rng, n, 4, "banded" if variant == "banded" else "even")
    return rng.random(n), corners.reshape(n, 4), rng.random((n, 4))
