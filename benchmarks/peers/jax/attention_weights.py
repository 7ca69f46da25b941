"""JAX's own softmax."""

import jax


@jax.jit
def attention_weights(scores, bias, scale):
    return jax.nn.softmax(scores * scale + bias)
