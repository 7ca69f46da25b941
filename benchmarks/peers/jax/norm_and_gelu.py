"""JAX's own GELU."""

import jax
from jax import lax


@jax.jit
def norm_and_gelu(x, residual, gain, shift):
    h = x + residual
    h = (h - h.mean(axis=-1, keepdims=True)) * lax.rsqrt(h.var(axis=-1, keepdims=True) + 1e-5)
    return jax.nn.gelu(gain * h + shift)
