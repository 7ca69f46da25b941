"""Slices cannot change length, so they become masks."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="A")
def crout_factors(A):
    index = jnp.arange(len(A))

    def step(k, A):
        column = A[:, k] - A @ jnp.where(index < k, A[:, k], 0)
        A = A.at[:, k].set(jnp.where(index >= k, column, A[:, k]))
        row = (A[k] - jnp.where(index < k, A[k], 0) @ A) / A[k, k]
        return A.at[k].set(jnp.where(index > k, row, A[k]))

    return {"A": lax.fori_loop(0, len(A), step, A)}
