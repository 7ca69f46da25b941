"""Slices become loops, between two buffers."""

from numba import prange


def sweep(u, new, load, h):
    for i in prange(u.shape[0] - 2):
        for j in range(u.shape[1] - 2):
            around = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]
            new[i + 1, j + 1] = 0.25 * (around + h * h * load[i + 1, j + 1])


def relax_membrane(u, load, h, sweeps):
    old, new = u, u.copy()
    for _ in range(sweeps):
        sweep(old, new, load, h)
        old, new = new, old
    if sweeps % 2:
        u[:] = old
