"""Slices cannot change length, so a column is computed at a time, with masks."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="A")
def cholesky_rows(A):
    index = jnp.arange(len(A))

    def column(j, A):
        rest = A[:, j] - A @ jnp.where(index < j, A[j], 0)
        return A.at[:, j].set(jnp.where(index >= j, rest / jnp.sqrt(rest[j]), A[:, j]))

    return {"A": lax.fori_loop(0, len(A), column, A)}
