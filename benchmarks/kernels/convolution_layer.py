"""A convolution over images with channels last, one window at a time, then a ReLU."""

import numpy as np


def convolution_layer(x, w, bias):
    batch, height, width, _ = x.shape
    k = w.shape[0]
    y = np.empty((batch, height - k + 1, width - k + 1, w.shape[3]), np.float32)
    for r in range(height - k + 1):
        for c in range(width - k + 1):
            y[:, r, c, :] = np.sum(x[:, r : r + k, c : c + k, :, None] * w, axis=(1, 2, 3))
    return np.maximum(y + bias, 0)


def example_convolution_layer(size="cache"):
    batch, n, channels, filters = {"cache": (6, 24, 8, 16), "memory": (24, 90, 4, 32)}[size]
    random = np.random.default_rng(0)
    x = random.random((batch, n, n, channels), np.float32)
    w = random.standard_normal((3, 3, channels, filters), np.float32)
    return x, w, random.random(filters, np.float32)


def cost(x, w, bias):
    windows = len(x) * (x.shape[1] - len(w) + 1) * (x.shape[2] - len(w) + 1)
    return 2 * windows * w.size, x.nbytes + windows * bias.nbytes
