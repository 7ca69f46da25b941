"""Products go to BLAS, and the rest is done in place."""

import numpy as np


def activate(h, bias):
    for i in range(h.shape[0]):
        for j in range(h.shape[1]):
            h[i, j] = max(h[i, j] + bias[j], np.float32(0))
    return h


def classify_batch(x, W1, b1, W2, b2, W3, b3):
    z = activate(activate(x @ W1, b1) @ W2, b2) @ W3
    for i in range(len(z)):
        top, total = np.float32(-3e38), np.float32(0)
        for j in range(len(b3)):
            z[i, j] += b3[j]
            top = max(top, z[i, j])
        for j in range(len(b3)):
            total += np.exp(z[i, j] - top)
        offset = top + np.log(total)
        for j in range(len(b3)):
            z[i, j] -= offset
    return z
