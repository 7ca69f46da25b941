"""Image filters."""

import numpy as np


def unsharp_mask(image, amount):
    rows = (image[:-4] + 4 * image[1:-3] + 6 * image[2:-2] + 4 * image[3:-1] + image[4:]) / 16
    blur = rows[:, :-4] + 4 * rows[:, 1:-3] + 6 * rows[:, 2:-2] + 4 * rows[:, 3:-1] + rows[:, 4:]
    return (1 + amount) * image[2:-2, 2:-2] - amount * blur / 16


def example_unsharp_mask(scale=1.0):
    rng = np.random.default_rng(63)
    n = round(2600 * scale**0.5)
    return 1 + rng.random((n, n), dtype=np.float32), 0.6


def apply_psf(image, psf):
    height = image.shape[0] - psf.shape[0] + 1
    width = image.shape[1] - psf.shape[1] + 1
    out = np.zeros((height, width), dtype=image.dtype)
    for i in range(psf.shape[0]):
        for j in range(psf.shape[1]):
            out += psf[i, j] * image[i : i + height, j : j + width]
    return out


def example_apply_psf(scale=1.0):
    rng = np.random.default_rng(64)
    n = 16 + round(560 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), rng.random((17, 17), dtype=np.float32)


def dilate(image):
    rows = np.maximum(image[1:-1], np.maximum(image[:-2], image[2:]))
    return np.maximum(rows[:, 1:-1], np.maximum(rows[:, :-2], rows[:, 2:]))


def close_gaps(image):
    """Morphological closing."""
    return -dilate(-dilate(image))


def example_close_gaps(scale=1.0):
    rng = np.random.default_rng(65)
    n = round(3400 * scale**0.5)
    return (rng.integers(0, 4096, (n, n), dtype=np.int16),)


def desaturate(rgb, amount):
    luma = 0.299 * rgb[:, :, 0] + 0.587 * rgb[:, :, 1] + 0.114 * rgb[:, :, 2]
    return (1 - amount) * rgb + amount * luma[:, :, None]


def example_desaturate(scale=1.0):
    rng = np.random.default_rng(66)
    n = round(1400 * scale**0.5)
    return rng.random((n, n, 3), dtype=np.float32), 0.3


def thin_edges(image):
    """The strength of the gradient where it peaks, and zero elsewhere."""
    across = image[1:-1, 2:] - image[1:-1, :-2]
    down = image[2:, 1:-1] - image[:-2, 1:-1]
    strength = across * across + down * down
    centre = strength[1:-1, 1:-1]
    peak = (centre >= strength[1:-1, :-2]) & (centre >= strength[1:-1, 2:])
    peak |= (centre >= strength[:-2, 1:-1]) & (centre >= strength[2:, 1:-1])
    return np.where(peak, centre, 0)


def example_thin_edges(scale=1.0):
    rng = np.random.default_rng(70)
    n = round(2400 * scale**0.5)
    return (rng.integers(0, 1024, (n, n), dtype=np.int32),)


def box_mean(image):
    rows = image[:-2] + image[1:-1] + image[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9


def local_contrast(image, floor):
    detail = image[1:-1, 1:-1] - box_mean(image)
    return detail[1:-1, 1:-1] / np.sqrt(floor + box_mean(detail * detail))


def example_local_contrast(scale=1.0):
    rng = np.random.default_rng(71)
    n = round(600 * scale**0.5)
    return rng.random((n, 8 * n)), 0.01


def grey_histogram(image):
    counts = np.zeros(256, dtype=np.int64)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1
    return counts


def example_grey_histogram(scale=1.0):
    rng = np.random.default_rng(37)
    n = round(1760 * scale**0.5)
    return (rng.integers(0, 256, (n, n), dtype=np.uint8),)
