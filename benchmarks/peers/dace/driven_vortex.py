"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def driven_vortex(
    psi: dace.float64[N, M],
    w: dace.float64[N, M],
    h: dace.float64,
    dt: dace.float64,
    nu: dace.float64,
    steps: dace.int64,
    sweeps: dace.int64,
):
    h2 = h * h
    for _step in range(steps):
        for _sweep in range(sweeps):
            psi[1:-1, 1:-1] = 0.25 * (
                psi[2:, 1:-1] + psi[:-2, 1:-1] + psi[1:-1, 2:] + psi[1:-1, :-2] + h2 * w[1:-1, 1:-1]
            )
        w[0, :] = -2 * psi[1, :] / h2
        w[-1, :] = -2 * psi[-2, :] / h2 - 2 / h
        w[:, 0] = -2 * psi[:, 1] / h2
        w[:, -1] = -2 * psi[:, -2] / h2
        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        v = (psi[1:-1, :-2] - psi[1:-1, 2:]) / (2 * h)
        carried = (u * (w[1:-1, 2:] - w[1:-1, :-2]) + v * (w[2:, 1:-1] - w[:-2, 1:-1])) / (2 * h)
        spread = (w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]) / h2
        w[1:-1, 1:-1] += dt * (nu * spread - carried)
