"""Batch normalisation, a ReLU, and 2 by 2 max pooling through a reshape."""

import numpy as np


def normalise_and_pool(x, gain, shift):
    batch, height, width, channels = x.shape
    mean = x.mean(axis=(0, 1, 2))
    variance = ((x - mean) ** 2).mean(axis=(0, 1, 2))
    y = np.maximum(gain * (x - mean) / np.sqrt(variance + 1e-5) + shift, 0)
    return y.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def example_normalise_and_pool(size="cache"):
    shape = {"cache": (8, 36, 36, 32), "memory": (24, 72, 72, 48)}[size]
    random = np.random.default_rng(0)
    return random.normal(size=shape), 1 + random.random(shape[3]), random.random(shape[3])


def cost(x, gain, shift):
    return 9 * x.size, x.nbytes + x.nbytes // 4
