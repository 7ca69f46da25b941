"""Arrays that are read along one axis and written along another."""

import numpy as np


def rotate_and_correct(frame, dark):
    return frame[::-1].T - dark


def example_rotate_and_correct(scale=1.0):
    rng = np.random.default_rng(67)
    n = round(2304 * scale**0.5)
    return 2 + rng.random((n, n), dtype=np.float32), rng.random((n, n), dtype=np.float32)


def symmetrise(a):
    for i in range(a.shape[0]):
        for j in range(i):
            mean = 0.5 * (a[i, j] + a[j, i])
            a[i, j] = mean
            a[j, i] = mean


def example_symmetrise(scale=1.0):
    rng = np.random.default_rng(32)
    n = round(1800 * scale**0.5)
    return (rng.random((n, n)),)


def levels_last(field, mean):
    """From (level, north, east) to (east, north, level), as departures from a profile."""
    return np.ascontiguousarray(field.transpose(2, 1, 0)) - mean


def example_levels_last(scale=1.0):
    rng = np.random.default_rng(72)
    n = round(140 * scale ** (1 / 3))
    return 2 + rng.random((n, n, n)), rng.random(n)
