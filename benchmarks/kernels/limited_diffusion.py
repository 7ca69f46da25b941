"""Fourth-order horizontal diffusion of a weather field, with limited fluxes."""

import numpy as np


def limited_diffusion(q, strength):
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    east = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = np.where(east * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) > 0, 0.0, east)
    north = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = np.where(north * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) > 0, 0.0, north)
    return q[2:-2, 2:-2] - strength * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])


def example_limited_diffusion(size="cache"):
    n, levels = {"cache": (70, 40), "memory": (250, 70)}[size]
    random = np.random.default_rng(0)
    return 1 + random.random((n + 4, n + 4, levels)), 0.03 * random.random((n, n, levels))


def cost(q, strength):
    return 18 * strength.size, q.nbytes + 2 * strength.nbytes
