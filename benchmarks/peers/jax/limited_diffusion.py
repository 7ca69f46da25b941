"""The original, compiled."""

import jax
import jax.numpy as jnp


@jax.jit
def limited_diffusion(q, strength):
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    east = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = jnp.where(east * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) > 0, 0.0, east)
    north = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = jnp.where(north * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) > 0, 0.0, north)
    return q[2:-2, 2:-2] - strength * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])
