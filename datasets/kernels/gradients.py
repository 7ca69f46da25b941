"""Gradients, written by hand. The one of a sparse product is in sparse.py."""

import numpy as np


def dense_gradient(x, weights, out, upstream):
    """Back through `relu(x @ weights + bias)`."""
    local = np.where(out > 0, upstream, 0)
    return local @ weights.T, x.T @ local, local.sum(axis=0)


def example_dense_gradient(scale=1.0):
    rng = np.random.default_rng(102)
    n = round(440 * scale**0.5)
    x, out, upstream = (rng.standard_normal((2 * n, n), dtype=np.float32) for _ in range(3))
    return x, rng.random((n, n), dtype=np.float32), out, upstream


def rms_norm_gradient(x, gain, upstream):
    """Back through `gain * x / rms(x)`: sums along the rows, and one down the columns."""
    inverse = 1 / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)
    along = (upstream * gain * x).mean(axis=1, keepdims=True)
    by_x = inverse * (upstream * gain - x * along * inverse * inverse)
    return by_x, (upstream * x * inverse).sum(axis=0)


def example_rms_norm_gradient(scale=1.0):
    rng = np.random.default_rng(103)
    x, upstream = (rng.random((round(12_000 * scale), 320), dtype=np.float32) for _ in range(2))
    return x, rng.random(320, dtype=np.float32), upstream


def variation_gradient(image):
    """Of an image's total variation. Each difference gives back to both of its pixels."""
    dx, dy = image[:-1, 1:] - image[:-1, :-1], image[1:, :-1] - image[:-1, :-1]
    length = np.sqrt(dx * dx + dy * dy + 0.01)
    px, py = dx / length, dy / length
    gradient = np.zeros_like(image)
    gradient[:-1, 1:] += px
    gradient[1:, :-1] += py
    gradient[:-1, :-1] -= px + py
    return gradient


def example_variation_gradient(scale=1.0):
    rng = np.random.default_rng(104)
    n = round(2300 * scale**0.5)
    return (rng.random((n, n), dtype=np.float32),)


def taps_gradient(x, upstream):
    """Of a convolution in time, channel by channel, with respect to its taps."""
    length = len(upstream)
    gradient = np.empty((len(x) - length + 1, x.shape[1]))
    for k in range(len(gradient)):
        gradient[k] = np.sum(x[k : k + length] * upstream, axis=0)
    return gradient


def example_taps_gradient(scale=1.0):
    rng = np.random.default_rng(105)
    n = round(24_000 * scale)
    return rng.random((n + 19, 48)), rng.random((n, 48))


def stress_gradient(position, wanted):
    """Of the squared error in the distances between points on a map."""
    dx = position[:, None, 0] - position[None, :, 0]
    dy = position[:, None, 1] - position[None, :, 1]
    pull = 1 - wanted / np.sqrt(dx * dx + dy * dy + 0.01)
    return (pull * dx).sum(axis=1), (pull * dy).sum(axis=1)


def example_stress_gradient(scale=1.0):
    rng = np.random.default_rng(106)
    n = round(1800 * scale**0.5)
    return rng.random((n, 2)), rng.random((n, n))


def decay_gradient(states, keep, upstream):
    """Back through time, for `states[t] = keep * states[t - 1] + inputs[t]`."""
    by_inputs, by_keep = upstream.copy(), np.zeros_like(keep)
    for t in range(len(states) - 1, 0, -1):
        by_keep += by_inputs[t] * states[t - 1]
        by_inputs[t - 1] += keep * by_inputs[t]
    return by_inputs, by_keep


def example_decay_gradient(scale=1.0):
    rng = np.random.default_rng(107)
    n = round(700 * scale**0.5)
    return rng.random((n, 4 * n)), 0.9 * rng.random(4 * n), rng.random((n, 4 * n))


def embedding_gradient(tokens, upstream, words):
    """Of a table look-up: rows are scattered, and common words collide."""
    gradient = np.zeros((words, upstream.shape[1]), dtype=upstream.dtype)
    for i in range(len(tokens)):
        gradient[tokens[i]] += upstream[i]
    return gradient


def example_embedding_gradient(scale=1.0):
    rng = np.random.default_rng(108)
    n = round(120_000 * scale)
    tokens = rng.zipf(1.2, n) % (n // 8)
    return tokens, rng.random((n, 96), dtype=np.float32), n // 8


def transport_gradient(sensitivity, courant, steps):
    """Of upwind transport in a plane, with respect to where it starts: the steps run backwards."""
    for _ in range(steps):
        moved = courant * sensitivity[1:, 1:]
        sensitivity[1:, 1:] -= 2 * moved
        sensitivity[:-1, 1:] += moved
        sensitivity[1:, :-1] += moved


def example_transport_gradient(scale=1.0):
    rng = np.random.default_rng(109)
    n = round(1200 * scale**0.5)
    return rng.random((n, n)), 0.2, 6
