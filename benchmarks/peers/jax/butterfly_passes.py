"""The original, compiled with its loop unrolled."""

import jax
import jax.numpy as jnp


@jax.jit
def butterfly_passes(x):
    n = len(x)
    X = x.reshape(1, n)
    while len(X) < n:
        half = X.shape[1] // 2
        twiddle = jnp.exp(-1j * jnp.pi * jnp.arange(len(X)) / len(X))
        even, odd = X[:, :half], twiddle[:, None] * X[:, half:]
        X = jnp.concatenate((even + odd, even - odd))
    return X.ravel()
