"""A compiled loop, with the coordinates on the first axis."""

import jax
from jax import lax


@jax.jit(donate_argnames=("position", "velocity"))
def star_cluster(position, velocity, mass, softening, dt, steps):
    def step(_, state):
        x, v = state
        apart = x[:, None, :] - x[:, :, None]
        pull = mass * lax.rsqrt(apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2 + softening**2) ** 3
        v += dt * (apart * pull).sum(axis=2)
        return x + dt * v, v

    x, v = lax.fori_loop(0, steps, step, (position.T, velocity.T))
    return {"position": x.T, "velocity": v.T}
