"""A scan over the updates."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="H")
def quasi_newton(H, S, Y, gradient):
    def update(H, pair):
        s, y = pair
        rho = 1 / (s @ y)
        Hy = H @ y
        w = 0.5 * rho * (1 + rho * (y @ Hy)) * s - rho * Hy
        return H + jnp.outer(s, w) + jnp.outer(w, s), None

    H, _ = lax.scan(update, H, (S, Y))
    return {"H": H, "result": -(H @ gradient)}
