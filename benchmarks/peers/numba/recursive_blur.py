"""Each row is filtered by itself, then bands of columns."""

import numpy as np
from numba import prange


def recursive_blur(image, b, a1, a2):
    rows, columns = image.shape
    y = np.empty_like(image)
    for i in prange(rows):
        y[i, 0], y[i, 1] = image[i, 0], image[i, 1]
        last, before = y[i, 1], y[i, 0]
        for j in range(2, columns):
            last, before = b * image[i, j] + a2 * before + a1 * last, last
            y[i, j] = last
        last, before = before, last
        for j in range(columns - 3, -1, -1):
            last, before = b * y[i, j] + a2 * before + a1 * last, last
            y[i, j] = last
    for band in prange((columns + 255) // 256):
        first = 256 * band
        for i in range(2, rows):
            mix(y[i, first : first + 256], y[i - 1, first:], y[i - 2, first:], b, a1, a2)
        for i in range(rows - 3, -1, -1):
            mix(y[i, first : first + 256], y[i + 1, first:], y[i + 2, first:], b, a1, a2)
    return y


def mix(row, last, before, b, a1, a2):
    for j in range(len(row)):
        row[j] = b * row[j] + a1 * last[j] + a2 * before[j]
