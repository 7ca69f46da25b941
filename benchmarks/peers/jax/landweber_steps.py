"""A compiled loop."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def landweber_steps(A, b, rate, steps):
    return lax.fori_loop(0, steps, lambda _, x: x + rate * ((b - A @ x) @ A), jnp.zeros(A.shape[1]))
