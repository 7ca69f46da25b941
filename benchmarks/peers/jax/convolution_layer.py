"""JAX's own convolution."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def convolution_layer(x, w, bias):
    y = lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return jnp.maximum(y + bias, 0)
