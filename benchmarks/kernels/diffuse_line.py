"""Explicit diffusion along a line, back and forth between two arrays."""

import numpy as np


def diffuse_line(u, v, rate, steps):
    for _ in range(steps):
        v[1:-1] = u[1:-1] + rate * (u[:-2] - 2 * u[1:-1] + u[2:])
        u[1:-1] = v[1:-1] + rate * (v[:-2] - 2 * v[1:-1] + v[2:])


def example_diffuse_line(size="cache"):
    n, steps = {"cache": (12_000, 200), "memory": (4_000_000, 5)}[size]
    u = np.random.default_rng(0).random(n)
    return u, u.copy(), 0.2, steps


def cost(u, v, rate, steps):
    return 10 * u.size * steps, 3 * u.nbytes
