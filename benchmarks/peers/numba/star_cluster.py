"""Broadcasting becomes loops over pairs."""

import numpy as np
from numba import prange


def star_cluster(position, velocity, mass, softening, dt, steps):
    n = len(mass)
    x, y, z = np.empty(n), np.empty(n), np.empty(n)
    for _ in range(steps):
        for i in range(n):
            x[i], y[i], z[i] = position[i, 0], position[i, 1], position[i, 2]
        for i in prange(n):
            ax = ay = az = 0.0
            for j in range(n):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                r2 = dx * dx + dy * dy + dz * dz + softening * softening
                pull = mass[j] / (r2 * np.sqrt(r2))
                ax += dx * pull
                ay += dy * pull
                az += dz * pull
            velocity[i, 0] += dt * ax
            velocity[i, 1] += dt * ay
            velocity[i, 2] += dt * az
            for k in range(3):
                position[i, k] += dt * velocity[i, k]
