"""Masks become `where`."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(static_argnames="rings")
def radial_profile(brightness, radius, width, rings):
    def mean(k):
        return brightness.mean(where=(radius >= k * width) & (radius < (k + 1) * width))

    return lax.map(mean, jnp.arange(rings))
