"""The original, compiled."""

import jax


@jax.jit
def element_gradients(u, D, metric):
    return metric * (D @ u) + u @ D.T
