"""The original, compiled."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def normalise_and_pool(x, gain, shift):
    batch, height, width, channels = x.shape
    mean = x.mean(axis=(0, 1, 2))
    variance = ((x - mean) ** 2).mean(axis=(0, 1, 2))
    y = jnp.maximum(gain * lax.rsqrt(variance + 1e-5) * (x - mean) + shift, 0)
    return y.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
