"""Reversed slices become windows of a fixed length on padded arrays."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def fit_autoregression(r):
    order = len(r) - 1
    backwards = jnp.pad(r[::-1], (0, order))

    def step(m, state):
        a, error = state
        k = (r[m + 1] - a @ lax.dynamic_slice(backwards, (order - m,), (order,))) / error
        mirrored = lax.dynamic_slice(jnp.pad(a[::-1], (0, order)), (order - m,), (order,))
        return (a - k * mirrored).at[m].set(k), error * (1 - k * k)

    return lax.fori_loop(0, order, step, (jnp.zeros(order), r[0]))
