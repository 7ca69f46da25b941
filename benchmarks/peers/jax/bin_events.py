"""`bincount` needs a fixed length."""

import jax
import jax.numpy as jnp


@jax.jit(static_argnames="bins")
def bin_events(x, y, energy, bins):
    cell = (x * bins).astype(jnp.int64) * bins + (y * bins).astype(jnp.int64)
    counts = jnp.bincount(cell, length=bins * bins)
    totals = jnp.bincount(cell, weights=energy, length=bins * bins)
    return (totals / jnp.maximum(counts, 1)).reshape(bins, bins)
