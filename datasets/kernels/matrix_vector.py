"""Matrices times vectors, along rows and along columns."""

import numpy as np


def predict(features, weights, offset):
    return features @ weights + offset


def example_predict(scale=1.0):
    rng = np.random.default_rng(25)
    n = round(2400 * scale**0.5)
    return rng.random((n, n)), rng.random(n), 0.5


def markov_steps(p, transition, steps):
    for _ in range(steps):
        p = np.dot(p, transition)
    return p


def example_markov_steps(scale=1.0):
    rng = np.random.default_rng(26)
    n = round(1200 * scale**0.5)
    transition = rng.random((n, n))
    return np.full(n, 1 / n), transition / transition.sum(axis=1, keepdims=True), 8


def project_on_modes(modes, field):
    amplitude = np.zeros(modes.shape[1])
    for j in range(modes.shape[1]):
        for i in range(modes.shape[0]):
            amplitude[j] += modes[i, j] * field[i]
    return amplitude


def example_project_on_modes(scale=1.0):
    rng = np.random.default_rng(27)
    n = round(1500 * scale**0.5)
    return rng.random((2 * n, n)), rng.random(2 * n)


def hebbian_update(weights, x, rate):
    y = weights @ x
    weights += rate * np.outer(y, x)
    return y


def example_hebbian_update(scale=1.0):
    rng = np.random.default_rng(28)
    n = round(2400 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), rng.random(n, dtype=np.float32), 1e-4
