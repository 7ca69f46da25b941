"""Scans over the levels, which are moved to the first axis."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="theta")
def vertical_mixing(theta, K, dt):
    def down(state, level):
        c, last, below = state
        value, above = level
        pivot = 1 / (1 + above + below * (1 - c))
        c, value = above * pivot, (value + below * last) * pivot
        return (c, value, above), (c, value)

    def up(last, level):
        c, value = level
        value += c * last
        return value, value

    zero = jnp.zeros(theta.shape[:2])
    levels = jnp.moveaxis(theta, 2, 0), dt * jnp.moveaxis(K[:, :, 1:], 2, 0)
    _, eliminated = lax.scan(down, (zero, zero, zero), levels)
    return {"theta": jnp.moveaxis(lax.scan(up, zero, eliminated, reverse=True)[1], 0, 2)}
