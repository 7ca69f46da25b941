"""A perceptron of three layers, ending in log-probabilities."""

from itertools import pairwise

import numpy as np


def classify_batch(x, W1, b1, W2, b2, W3, b3):
    h = np.maximum(x @ W1 + b1, 0)
    h = np.maximum(h @ W2 + b2, 0)
    z = h @ W3 + b3
    z -= z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


def example_classify_batch(size="cache"):
    batch, *widths = {"cache": (500, 400, 500, 300, 40), "memory": (48, 3000, 3600, 2000, 200)}[
        size
    ]
    random = np.random.default_rng(0)
    arguments = [random.random((batch, widths[0]), np.float32)]
    for before, after in pairwise(widths):
        arguments.append(random.standard_normal((before, after), np.float32) / before**0.5)
        arguments.append(random.random(after, np.float32))
    return tuple(arguments)


def cost(x, W1, b1, W2, b2, W3, b3):
    weights = W1.size + W2.size + W3.size
    return 2 * len(x) * weights, x.nbytes + 4 * weights
