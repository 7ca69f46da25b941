"""The original, compiled."""

import jax
import jax.numpy as jnp


@jax.jit
def structure_factor(q, atoms, form):
    return jnp.abs(jnp.exp(1j * (q @ atoms.T)) @ form) ** 2
