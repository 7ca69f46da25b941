"""Flow under a moving lid, as vorticity and stream function, with wall conditions."""

import numpy as np


def driven_vortex(psi, w, h, dt, nu, steps, sweeps):
    for _ in range(steps):
        for _ in range(sweeps):
            psi[1:-1, 1:-1] = 0.25 * (
                psi[2:, 1:-1]
                + psi[:-2, 1:-1]
                + psi[1:-1, 2:]
                + psi[1:-1, :-2]
                + h**2 * w[1:-1, 1:-1]
            )
        w[0, :] = -2 * psi[1, :] / h**2
        w[-1, :] = -2 * psi[-2, :] / h**2 - 2 / h
        w[:, 0] = -2 * psi[:, 1] / h**2
        w[:, -1] = -2 * psi[:, -2] / h**2
        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        v = (psi[1:-1, :-2] - psi[1:-1, 2:]) / (2 * h)
        carried = (u * (w[1:-1, 2:] - w[1:-1, :-2]) + v * (w[2:, 1:-1] - w[:-2, 1:-1])) / (2 * h)
        spread = (
            w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]
        ) / h**2
        w[1:-1, 1:-1] += dt * (nu * spread - carried)


def example_driven_vortex(size="cache"):
    n, steps = {"cache": (90, 40), "memory": (1500, 2)}[size]
    h = 1 / n
    w = np.random.default_rng(0).random((n, n))
    return np.zeros((n, n)), w, h, h * h, 0.1, steps, 5


def cost(psi, w, h, dt, nu, steps, sweeps):
    return (6 * sweeps + 20) * w.size * steps, 4 * w.nbytes
