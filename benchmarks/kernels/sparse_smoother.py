"""Gauss-Seidel on compressed rows: each row reads what earlier rows wrote."""

import numpy as np


def sparse_smoother(starts, columns, values, diagonal, b, x, sweeps):
    for _ in range(sweeps):
        for r in range(len(x)):
            first, last = starts[r], starts[r + 1]
            x[r] = (b[r] - np.dot(values[first:last], x[columns[first:last]])) / diagonal[r]


def example_sparse_smoother(size="cache"):
    n, longest, sweeps = {"cache": (2500, 40, 3), "memory": (60_000, 120, 2)}[size]
    random = np.random.default_rng(0)
    lengths = random.integers(4, longest, n)
    starts = np.append(0, np.cumsum(lengths))
    columns = (np.repeat(np.arange(n), lengths) + random.integers(-500, 500, starts[-1])) % n
    return (
        starts,
        columns,
        -random.random(starts[-1]),
        1.0 * lengths,
        random.random(n),
        np.zeros(n),
        sweeps,
    )


def cost(starts, columns, values, diagonal, b, x, sweeps):
    return 2 * values.size * sweeps, columns.nbytes + values.nbytes + 5 * x.nbytes
