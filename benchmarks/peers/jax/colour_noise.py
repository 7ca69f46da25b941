"""The triangle is a mask, and nothing is in place, so it is one product."""

import jax
import jax.numpy as jnp


@jax.jit(donate_argnames="Z")
def colour_noise(L, Z):
    return {"Z": jnp.tril(L) @ Z}
