"""Small functions to tune."""

import numpy as np


def blur(a, out):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def sharpen(a, out):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 5.0 * a[i, j] - a[i - 1, j] - a[i + 1, j] - a[i, j - 1] - a[i, j + 1]


def product(a, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * a[k, j]


def gram(a, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += 0.5 * a[i, k] * a[k, j]


def two_parts(a, out, steps):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = 2.0 * a[i, j] + 1.0
    for _ in range(steps):
        if a[0, 0] > 100.0:
            break
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = 0.5 * a[i, j] + out[i, j]


def grids(size=64):
    return np.random.default_rng(0).random((size, size)), np.zeros((size, size))
