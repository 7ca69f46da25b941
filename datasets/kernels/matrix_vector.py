"""Matrices times vectors, along rows and along columns."""

from typing import Literal

import numpy as np


def predict(features, weights, offset):
    return features @ weights + offset


def example_predict(scale=1.0, variant: Literal["C", "F"] = "C"):
    rng = np.random.default_rng(25)
    n = round(2400 * scale**0.5)
    return np.asarray(rng.random((n, n)), order=variant), rng.random(n), 0.5


def hebbian_update(weights, x, rate):
    y = weights @ x
    weights += rate * np.outer(y, x)
    return y


def example_hebbian_update(scale=1.0):
    rng = np.random.default_rng(28)
    n = round(3400 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), rng.random(n, dtype=np.float32), 1e-4


def apply_reflectors(vectors, a):
    """Householder reflections, each of which leaves one more row alone."""
    for k in range(len(vectors)):
        v = vectors[k, k:]
        a[k:] -= np.outer(v, (2 / (v @ v)) * (v @ a[k:]))


def example_apply_reflectors(scale=1.0):
    rng = np.random.default_rng(78)
    n = round(700 * scale**0.5)
    return rng.standard_normal((24, 2 * n)), rng.random((2 * n, n))
