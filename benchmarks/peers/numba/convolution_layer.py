"""The windows of a row of an image are gathered, then multiplied by BLAS."""

import numpy as np
from numba import prange


def convolution_layer(x, w, bias):
    batch, height, width, channels = x.shape
    k, filters = w.shape[0], w.shape[3]
    y = np.empty((batch, height - k + 1, width - k + 1, filters), np.float32)
    matrix, lines = w.reshape(-1, filters), x.reshape(batch, height, -1)
    span = k * channels
    for n in prange(batch):
        windows = np.empty((width - k + 1, k * span), np.float32)
        for r in range(height - k + 1):
            for c in range(width - k + 1):
                for p in range(k):
                    source, target = lines[n, r + p, c * channels :], windows[c, p * span :]
                    for s in range(span):
                        target[s] = source[s]
            np.dot(windows, matrix, y[n, r])
            for c in range(width - k + 1):
                for f in range(filters):
                    y[n, r, c, f] = max(y[n, r, c, f] + bias[f], np.float32(0))
    return y
