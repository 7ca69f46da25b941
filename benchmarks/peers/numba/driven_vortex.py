"""Slices become loops, with a spare buffer."""

from numba import prange


def sweep(psi, new, w, h):
    for i in prange(1, psi.shape[0] - 1):
        for j in range(psi.shape[1] - 2):
            around = psi[i + 1, j + 1] + psi[i - 1, j + 1] + psi[i, j + 2] + psi[i, j]
            new[i, j + 1] = 0.25 * (around + h * h * w[i, j + 1])


def transport(psi, w, new, h, dt, nu):
    for i in prange(1, psi.shape[0] - 1):
        for j in range(psi.shape[1] - 2):
            u = (psi[i + 1, j + 1] - psi[i - 1, j + 1]) / (2 * h)
            v = (psi[i, j] - psi[i, j + 2]) / (2 * h)
            carried = (u * (w[i, j + 2] - w[i, j]) + v * (w[i + 1, j + 1] - w[i - 1, j + 1])) / (
                2 * h
            )
            around = w[i + 1, j + 1] + w[i - 1, j + 1] + w[i, j + 2] + w[i, j]
            new[i, j + 1] = w[i, j + 1] + dt * (nu * (around - 4 * w[i, j + 1]) / (h * h) - carried)


def copy_inside(source, target):
    for i in prange(1, source.shape[0] - 1):
        for j in range(source.shape[1] - 2):
            target[i, j + 1] = source[i, j + 1]


def driven_vortex(psi, w, h, dt, nu, steps, sweeps):
    n, m = psi.shape
    spare = psi.copy()
    for _ in range(steps):
        for _ in range(sweeps // 2):
            sweep(psi, spare, w, h)
            sweep(spare, psi, w, h)
        if sweeps % 2:
            sweep(psi, spare, w, h)
            copy_inside(spare, psi)
        for j in range(m):
            w[0, j] = -2 * psi[1, j] / h**2
            w[-1, j] = -2 * psi[-2, j] / h**2 - 2 / h
        for i in range(n):
            w[i, 0] = -2 * psi[i, 1] / h**2
            w[i, -1] = -2 * psi[i, -2] / h**2
        transport(psi, w, spare, h, dt, nu)
        copy_inside(spare, w)
