"""Updates become new arrays, in compiled loops."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(donate_argnames=("psi", "w"))
def driven_vortex(psi, w, h, dt, nu, steps, sweeps):
    def around(a):
        return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]

    def step(_, state):
        psi, w = state

        def sweep(_, psi):
            return psi.at[1:-1, 1:-1].set(0.25 * (around(psi) + h**2 * w[1:-1, 1:-1]))

        psi = lax.fori_loop(0, sweeps, sweep, psi)
        w = w.at[0].set(-2 * psi[1] / h**2).at[-1].set(-2 * psi[-2] / h**2 - 2 / h)
        w = w.at[:, 0].set(-2 * psi[:, 1] / h**2).at[:, -1].set(-2 * psi[:, -2] / h**2)
        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        v = (psi[1:-1, :-2] - psi[1:-1, 2:]) / (2 * h)
        carried = (u * (w[1:-1, 2:] - w[1:-1, :-2]) + v * (w[2:, 1:-1] - w[:-2, 1:-1])) / (2 * h)
        spread = (around(w) - 4 * w[1:-1, 1:-1]) / h**2
        return psi, w + jnp.pad(dt * (nu * spread - carried), 1)

    psi, w = lax.fori_loop(0, steps, step, (psi, w))
    return {"psi": psi, "w": w}
