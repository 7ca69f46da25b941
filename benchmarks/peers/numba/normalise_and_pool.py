"""Reductions take no tuple of axes, so all is loops."""

import numpy as np
from numba import prange


def normalise_and_pool(x, gain, shift):
    batch, height, width, channels = x.shape
    count = batch * height * width
    sums, squares = np.zeros((batch, channels)), np.zeros((batch, channels))
    for n in prange(batch):
        for i in range(height):
            for j in range(width):
                for c in range(channels):
                    sums[n, c] += x[n, i, j, c]
    mean = sums.sum(axis=0) / count
    for n in prange(batch):
        for i in range(height):
            for j in range(width):
                for c in range(channels):
                    squares[n, c] += (x[n, i, j, c] - mean[c]) ** 2
    scale = gain / np.sqrt(squares.sum(axis=0) / count + 1e-5)
    out = np.empty((batch, height // 2, width // 2, channels))
    for n in prange(batch):
        for i in range(height // 2):
            for j in range(width // 2):
                for c in range(channels):
                    top = 0.0
                    for p in range(2):
                        for q in range(2):
                            value = x[n, 2 * i + p, 2 * j + q, c]
                            top = max(top, scale[c] * (value - mean[c]) + shift[c])
                    out[n, i, j, c] = top
    return out
