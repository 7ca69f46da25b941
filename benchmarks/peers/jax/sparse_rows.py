"""JAX's own compressed rows."""

import jax
from jax.experimental import sparse


@jax.jit
def sparse_rows(starts, columns, values, x):
    return sparse.BCSR((values, columns, starts), shape=(len(starts) - 1, len(x))) @ x
