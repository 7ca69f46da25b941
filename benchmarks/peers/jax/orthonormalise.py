"""The later columns are updated together, with a mask."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames="V")
def orthonormalise(V):
    index = jnp.arange(V.shape[1])

    def step(V, a):
        norm = jnp.sqrt(V[:, a] @ V[:, a])
        unit = V[:, a] / norm
        overlap = jnp.where(index > a, unit @ V, 0)
        return jnp.where(index == a, unit[:, None], V - unit[:, None] * overlap), overlap.at[a].set(
            norm
        )

    V, R = lax.scan(step, V, index)
    return {"V": V, "result": R}
