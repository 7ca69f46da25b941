"""A compiled loop."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="d")
def shortest_routes(d):
    return {"d": lax.fori_loop(0, len(d), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), d)}
