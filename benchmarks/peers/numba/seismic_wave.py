"""Slices become loops, with constants in single precision."""

import numpy as np
from numba import prange


def step(u, v, speed2):
    a, b, c = np.float32(4 / 3), np.float32(1 / 12), np.float32(5)
    for i in prange(2, u.shape[0] - 2):
        for j in range(u.shape[1] - 4):
            near = u[i - 1, j + 2] + u[i + 1, j + 2] + u[i, j + 1] + u[i, j + 3]
            far = u[i - 2, j + 2] + u[i + 2, j + 2] + u[i, j] + u[i, j + 4]
            here = u[i, j + 2]
            laplacian = a * near - b * far - c * here
            v[i, j + 2] = here + here - v[i, j + 2] + speed2[i, j + 2] * laplacian


def seismic_wave(now, before, speed2, steps):
    for _ in range(steps):
        step(now, before, speed2)
        now, before = before, now
