"""Masks become maxima and minima."""

import jax
import jax.numpy as jnp


@jax.jit(donate_argnames=("T", "vapour", "cloud"))
def condense_vapour(T, vapour, cloud, pressure):
    saturated = 380.0 / pressure * jnp.exp(17.27 * (T - 273.15) / (T - 35.86))
    amount = jnp.maximum(vapour - saturated, 0) / (1 + 1.35e7 * saturated / T**2)
    cloud += amount
    rain = jnp.maximum(cloud - 1e-3, 0).sum()
    return {
        "T": T + 2490.0 * amount,
        "vapour": vapour - amount,
        "cloud": jnp.minimum(cloud, 1e-3),
        "result": rain,
    }
