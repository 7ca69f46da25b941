"""A sparse matrix times a vector, with a dot product for each compressed row."""

import numpy as np


def sparse_rows(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for r in range(len(y)):
        row = slice(starts[r], starts[r + 1])
        y[r] = values[row] @ x[columns[row]]
    return y


def example_sparse_rows(size="cache"):
    n, longest = {"cache": (5000, 60), "memory": (80_000, 130)}[size]
    random = np.random.default_rng(0)
    starts = np.append(0, np.cumsum(random.integers(0, longest, n))).astype(np.int32)
    return (
        starts,
        random.integers(0, n, starts[-1], np.int32),
        random.random(starts[-1]),
        random.random(n),
    )


def cost(starts, columns, values, x):
    return 2 * values.size, starts.nbytes + columns.nbytes + values.nbytes + 2 * x.nbytes
