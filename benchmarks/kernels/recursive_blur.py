"""A second-order recursive filter along an image's rows, then down its columns."""

import numpy as np


def recursive_blur(image, b, a1, a2):
    rows, columns = image.shape
    y = image.copy()
    for j in range(2, columns):
        y[:, j] = b * y[:, j] + a1 * y[:, j - 1] + a2 * y[:, j - 2]
    for j in range(columns - 3, -1, -1):
        y[:, j] = b * y[:, j] + a1 * y[:, j + 1] + a2 * y[:, j + 2]
    for i in range(2, rows):
        y[i, :] = b * y[i, :] + a1 * y[i - 1, :] + a2 * y[i - 2, :]
    for i in range(rows - 3, -1, -1):
        y[i, :] = b * y[i, :] + a1 * y[i + 1, :] + a2 * y[i + 2, :]
    return y


def example_recursive_blur(size="cache"):
    shape = {"cache": (300, 420), "memory": (2000, 2600)}[size]
    return np.random.default_rng(0).random(shape), 0.25, 1.0, -0.25


def cost(image, b, a1, a2):
    return 20 * image.size, 2 * image.nbytes
