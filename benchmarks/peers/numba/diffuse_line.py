"""Slices become loops."""

from numba import prange


def step(u, v, rate):
    for i in prange(len(u) - 2):
        v[i + 1] = u[i + 1] + rate * (u[i] - 2 * u[i + 1] + u[i + 2])


def diffuse_line(u, v, rate, steps):
    for _ in range(steps):
        step(u, v, rate)
        step(v, u, rate)
