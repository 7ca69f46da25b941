"""Updates become new arrays, in a compiled loop."""

import jax
from jax import lax


@jax.jit(donate_argnames="u")
def relax_membrane(u, load, h, sweeps):
    def sweep(_, u):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.25 * (around + h * h * load[1:-1, 1:-1]))

    return {"u": lax.fori_loop(0, sweeps, sweep, u)}
