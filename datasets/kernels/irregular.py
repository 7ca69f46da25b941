"""Sparse matrices, gathers and scatters."""

import numpy as np


def row_starts(lengths):
    return np.concatenate([[0], np.cumsum(lengths)])


def csr_even(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        total = 0.0
        for p in range(starts[i], starts[i + 1]):
            total += values[p] * x[columns[p]]
        y[i] = total
    return y


def example_csr_even(scale=1.0):
    rng = np.random.default_rng(33)
    n = round(200_000 * scale)
    starts = row_starts(np.full(n, 16))
    columns = rng.integers(0, n, starts[-1], dtype=np.int32)
    return starts, columns, rng.random(starts[-1]), rng.random(n)


def csr_skewed(starts, columns, values, x):
    """The same code as `csr_even`, on a matrix whose first rows hold most entries."""
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        total = 0.0
        for p in range(starts[i], starts[i + 1]):
            total += values[p] * x[columns[p]]
        y[i] = total
    return y


def example_csr_skewed(scale=1.0):
    rng = np.random.default_rng(34)
    n = round(200_000 * scale)
    share = np.arange(1, n + 1) ** -0.7
    starts = row_starts(1 + (15.5 * n * share / share.sum()).astype(np.int64))
    columns = rng.integers(0, n, starts[-1], dtype=np.int32)
    return starts, columns, rng.random(starts[-1]), rng.random(n)


def gather_features(starts, neighbours, features):
    """Sum the rows of each node's neighbours."""
    out = np.zeros_like(features)
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            out[i] += features[neighbours[p]]
    return out


def example_gather_features(scale=1.0):
    rng = np.random.default_rng(35)
    n = round(40_000 * scale)
    starts = row_starts(rng.geometric(0.1, n))
    return starts, rng.integers(0, n, starts[-1]), rng.random((n, 32), dtype=np.float32)


def interpolate_mesh(values, corners, weights):
    return (values[corners] * weights).sum(axis=1)


def example_interpolate_mesh(scale=1.0):
    rng = np.random.default_rng(36)
    n = round(800_000 * scale)
    return rng.random(n // 2), rng.integers(0, n // 2, (n, 3)), rng.random((n, 3))


def grey_histogram(image):
    counts = np.zeros(256, dtype=np.int64)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1
    return counts


def example_grey_histogram(scale=1.0):
    rng = np.random.default_rng(37)
    n = round(2200 * scale**0.5)
    return (rng.integers(0, 256, (n, n), dtype=np.int32),)


def energy_spectrum(energy, weight, top, bins):
    spectrum = np.zeros(bins)
    for i in range(len(energy)):
        if energy[i] < top:
            spectrum[int(energy[i] / top * bins)] += weight[i]
    return spectrum


def example_energy_spectrum(scale=1.0):
    rng = np.random.default_rng(38)
    n = round(2_500_000 * scale)
    return rng.exponential(1.0, n), rng.random(n), 4.0, 1024


def pipe_throughput(source, sink, flow, junctions):
    total = np.zeros(junctions)
    for e in range(len(flow)):
        total[source[e]] += flow[e]
        total[sink[e]] += flow[e]
    return total


def example_pipe_throughput(scale=1.0):
    rng = np.random.default_rng(39)
    n = round(300_000 * scale)
    return rng.integers(0, n, 6 * n), rng.integers(0, n, 6 * n), rng.random(6 * n), n
