"""Slices become loops."""

from numba import prange


def step(T, new, kx, ky, kz):
    for i in prange(1, T.shape[0] - 1):
        for j in range(1, T.shape[1] - 1):
            for k in range(T.shape[2] - 2):
                c = T[i, j, k + 1]
                new[i, j, k + 1] = (
                    c
                    + kx * (T[i + 1, j, k + 1] - 2 * c + T[i - 1, j, k + 1])
                    + ky * (T[i, j + 1, k + 1] - 2 * c + T[i, j - 1, k + 1])
                    + kz * (T[i, j, k + 2] - 2 * c + T[i, j, k])
                )


def heat_block(T, kx, ky, kz, steps):
    new = T.copy()
    for _ in range(steps):
        step(T, new, kx, ky, kz)
        T, new = new, T
    return T
