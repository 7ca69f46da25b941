"""JAX's own activations."""

import jax


@jax.jit
def classify_batch(x, W1, b1, W2, b2, W3, b3):
    h = jax.nn.relu(x @ W1 + b1)
    h = jax.nn.relu(h @ W2 + b2)
    return jax.nn.log_softmax(h @ W3 + b3)
