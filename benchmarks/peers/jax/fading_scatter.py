"""The triangle is a mask on the whole product."""

import jax
import jax.numpy as jnp


@jax.jit(donate_argnames="S")
def fading_scatter(S, X, keep):
    return {"S": jnp.where(jnp.tri(len(S), dtype=bool), keep * S + X.T @ X, S)}
