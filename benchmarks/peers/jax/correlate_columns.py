"""Slices cannot change length, so both triangles are computed."""

import jax
import jax.numpy as jnp


@jax.jit
def correlate_columns(D):
    Z = D - D.mean(axis=0)
    Z /= jnp.sqrt((Z * Z).sum(axis=0))
    return Z.T @ Z
