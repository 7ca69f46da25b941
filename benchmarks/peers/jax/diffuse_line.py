"""Updates become new arrays, in a compiled loop."""

import jax
from jax import lax


@jax.jit(donate_argnames=("u", "v"))
def diffuse_line(u, v, rate, steps):
    def diffused(a, b):
        return b.at[1:-1].set(a[1:-1] + rate * (a[:-2] - 2 * a[1:-1] + a[2:]))

    def step(_, state):
        u, v = state
        v = diffused(u, v)
        return diffused(v, u), v

    u, v = lax.fori_loop(0, steps, step, (u, v))
    return {"u": u, "v": v}
