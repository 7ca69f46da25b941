"""Slices become loops."""

from numba import prange


def yee_cavity(ez, hx, hy, inverse_eps, pulse, courant):
    n, m = ez.shape
    for t in range(len(pulse)):
        for i in prange(n):
            for j in range(m - 1):
                hx[i, j] -= courant * (ez[i, j + 1] - ez[i, j])
            if i < n - 1:
                for j in range(m):
                    hy[i, j] += courant * (ez[i + 1, j] - ez[i, j])
        for i in prange(n - 2):
            for j in range(m - 2):
                curl = hy[i + 1, j + 1] - hy[i, j + 1] - hx[i + 1, j + 1] + hx[i + 1, j]
                ez[i + 1, j + 1] += courant * inverse_eps[i + 1, j + 1] * curl
        ez[n // 2, m // 2] += pulse[t]
