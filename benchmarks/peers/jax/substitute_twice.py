"""Slices cannot change length, so they become masks."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def substitute_twice(LU, b):
    n = len(b)
    index = jnp.arange(n)

    def forward(i, x):
        return x.at[i].add(-(LU[i] @ jnp.where(index < i, x, 0)))

    def back(step, x):
        i = n - 1 - step
        return x.at[i].set((x[i] - LU[i] @ jnp.where(index > i, x, 0)) / LU[i, i])

    return lax.fori_loop(0, n, back, lax.fori_loop(1, n, forward, b))
