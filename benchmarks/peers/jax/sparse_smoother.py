"""Slices cannot depend on data, so each row is a loop."""

import jax
from jax import lax


@jax.jit(donate_argnames="x")
def sparse_smoother(starts, columns, values, diagonal, b, x, sweeps):
    def row(r, x):
        def add(k, total):
            return total + values[k] * x[columns[k]]

        total = lax.fori_loop(starts[r], starts[r + 1], add, 0.0)
        return x.at[r].set((b[r] - total) / diagonal[r])

    return {"x": lax.fori_loop(0, sweeps, lambda _, x: lax.fori_loop(0, len(x), row, x), x)}
