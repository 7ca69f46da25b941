"""How long each point takes to leave the Mandelbrot iteration, with masks."""

import numpy as np


def escape_time(c, limit):
    z = np.zeros_like(c)
    count = np.zeros(c.shape, np.int64)
    for _ in range(limit):
        inside = z.real**2 + z.imag**2 < 4
        z[inside] = z[inside] ** 2 + c[inside]
        count[inside] += 1
    return count


def example_escape_time(size="cache"):
    n, limit = {"cache": (180, 40), "memory": (1200, 16)}[size]
    return np.linspace(-2.01, 0.7, n) + 1j * np.linspace(-1.2, 1.21, n)[:, None], limit


def cost(c, limit):
    return 8 * int(escape_time(c, limit).sum()), c.nbytes + 8 * c.size
