"""Masks become `where`."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def escape_time(c, limit):
    def step(_, state):
        z, count = state
        inside = z.real**2 + z.imag**2 < 4
        return jnp.where(inside, z * z + c, z), count + inside

    return lax.fori_loop(0, limit, step, (jnp.zeros_like(c), jnp.zeros(c.shape, jnp.int64)))[1]
