"""A radix-2 Fourier transform that sorts itself, one pass of butterflies at a time."""

import numpy as np


def butterfly_passes(x):
    n = len(x)
    X = x.reshape(1, n)
    while len(X) < n:
        half = X.shape[1] // 2
        twiddle = np.exp(-1j * np.pi * np.arange(len(X)) / len(X))
        even, odd = X[:, :half], twiddle[:, None] * X[:, half:]
        X = np.concatenate((even + odd, even - odd))
    return X.ravel()


def example_butterfly_passes(size="cache"):
    n = {"cache": 2**15, "memory": 2**20}[size]
    random = np.random.default_rng(0)
    return (random.normal(size=n) + 1j * random.normal(size=n),)


def cost(x):
    return 5 * len(x) * int(np.log2(len(x))), 2 * x.nbytes
