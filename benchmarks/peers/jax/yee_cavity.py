"""A scan over the pulse."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames=("ez", "hx", "hy"))
def yee_cavity(ez, hx, hy, inverse_eps, pulse, courant):
    def step(fields, source):
        ez, hx, hy = fields
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        curl = hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1]
        ez += jnp.pad(courant * inverse_eps[1:-1, 1:-1] * curl, 1)
        return (ez.at[ez.shape[0] // 2, ez.shape[1] // 2].add(source), hx, hy), None

    (ez, hx, hy), _ = lax.scan(step, (ez, hx, hy), pulse)
    return {"ez": ez, "hx": hx, "hy": hy}
