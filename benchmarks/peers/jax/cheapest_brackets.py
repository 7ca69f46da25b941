"""Slices cannot change length, so they become masks."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def cheapest_brackets(dims):
    n = len(dims) - 1
    index = jnp.arange(n)

    def row(step, best):
        i = n - 2 - step

        def cell(j, line):
            split = line[:-1] + best[1:, j] + dims[i] * dims[j + 1] * dims[1:-1]
            return line.at[j].set(
                jnp.where((index[:-1] >= i) & (index[:-1] < j), split, 2**62).min()
            )

        return best.at[i].set(lax.fori_loop(i + 1, n, cell, jnp.zeros(n, jnp.int64)))

    return lax.fori_loop(0, n - 1, row, jnp.zeros((n, n), jnp.int64))
