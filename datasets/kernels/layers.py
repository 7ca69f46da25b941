"""Layers of neural networks."""

import numpy as np


def dense_layer(x, weights, bias):
    return np.maximum(x @ weights + bias, 0.0)


def example_dense_layer(scale=1.0):
    rng = np.random.default_rng(18)
    n = round(560 * scale**0.5)
    x, weights = rng.random((2 * n, n), dtype=np.float32), rng.random((n, n), dtype=np.float32)
    return x, weights, -rng.random(n, dtype=np.float32)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def example_softmax(scale=1.0):
    rng = np.random.default_rng(48)
    return (rng.standard_normal((round(12_000 * scale), 500), dtype=np.float32),)


def low_rank_adapter(x, down, up):
    """A narrow bottleneck beside a skip connection."""
    hidden = x @ down
    return x + (hidden / (1 + np.abs(hidden))) @ up


def example_low_rank_adapter(scale=1.0):
    rng = np.random.default_rng(97)
    x = rng.random((round(28_000 * scale), 128), dtype=np.float32)
    return x, rng.random((128, 24), dtype=np.float32) - 0.5, rng.random((24, 128), dtype=np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def memory_cell(gates, cell):
    """The elementwise half of an LSTM step."""
    n = cell.shape[1]
    cell *= sigmoid(gates[:, :n])
    cell += sigmoid(gates[:, n : 2 * n]) * np.tanh(gates[:, 2 * n : 3 * n])
    return sigmoid(gates[:, 3 * n :]) * np.tanh(cell)


def example_memory_cell(scale=1.0):
    rng = np.random.default_rng(98)
    n = round(1100 * scale**0.5)
    return rng.standard_normal((n, 4 * n), dtype=np.float32), rng.random((n, n), dtype=np.float32)


def dilated_layer(x, now, before):
    """A causal convolution in time, with two taps and many channels."""
    return np.maximum(x[4:] @ now + x[:-4] @ before, 0)


def example_dilated_layer(scale=1.0):
    rng = np.random.default_rng(99)
    now, before = (rng.standard_normal((32, 32), dtype=np.float32) for _ in range(2))
    return rng.random((round(100_000 * scale), 32), dtype=np.float32), now, before


def squeeze_and_excite(maps, slope):
    """Scale each channel of each image by a gate on its mean."""
    gate = sigmoid(slope * maps.mean(axis=(2, 3)))
    return maps * gate[:, :, None, None]


def example_squeeze_and_excite(scale=1.0):
    rng = np.random.default_rng(100)
    n = round(150 * scale ** (1 / 3))
    return rng.random((round(16 * scale ** (1 / 3)), 20, n, n), dtype=np.float32), 0.7


def rotate_pairs(x, cos, sin):
    """Rotary position encoding, for each head."""
    out = np.empty_like(x)
    out[:, :, ::2] = x[:, :, ::2] * cos - x[:, :, 1::2] * sin
    out[:, :, 1::2] = x[:, :, ::2] * sin + x[:, :, 1::2] * cos
    return out


def example_rotate_pairs(scale=1.0):
    rng = np.random.default_rng(101)
    angle = 6 * rng.random((round(14_000 * scale), 32), dtype=np.float32)
    return rng.random((6, len(angle), 64), dtype=np.float32), np.cos(angle), np.sin(angle)
