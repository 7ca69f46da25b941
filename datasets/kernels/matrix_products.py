"""Products of matrices, over the reals and over other semirings."""

import numpy as np


def dense_layer(x, weights, bias):
    return np.maximum(x @ weights + bias, 0.0)


def example_dense_layer(scale=1.0):
    rng = np.random.default_rng(18)
    n = round(640 * scale**0.5)
    x, weights = rng.random((2 * n, n), dtype=np.float32), rng.random((n, n), dtype=np.float32)
    return x, weights, -rng.random(n, dtype=np.float32)


def change_basis(operator, basis):
    return basis.T @ operator @ basis


def example_change_basis(scale=1.0):
    rng = np.random.default_rng(19)
    n = round(480 * scale**0.5)
    return rng.random((n, n)), rng.random((n, 3 * n // 4))


def product_loops(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def example_product_loops(scale=1.0):
    rng = np.random.default_rng(20)
    n = round(170 * scale**0.5)
    return rng.random((n, n)), rng.random((n, n))


def count_two_step_walks(links):
    n = links.shape[0]
    walks = np.zeros_like(links)
    for i in range(n):
        for k in range(n):
            walks[i, :] += links[i, k] * links[k, :]
    return walks


def example_count_two_step_walks(scale=1.0):
    rng = np.random.default_rng(21)
    n = round(480 * scale**0.5)
    return (rng.integers(0, 3, (n, n), dtype=np.int32),)


def transform_blocks(frames, blocks):
    """Many tiny products."""
    return np.sum(frames[:, :, :, None] * blocks[:, None, :, :], axis=2)


def example_transform_blocks(scale=1.0):
    rng = np.random.default_rng(22)
    n = round(100_000 * scale)
    return rng.random((n, 4, 4)), rng.random((n, 4, 4))


def compose_fuzzy(r, s):
    """The (max, min) product of two fuzzy relations."""
    out = np.zeros((r.shape[0], s.shape[1]), dtype=r.dtype)
    for k in range(r.shape[1]):
        out = np.maximum(out, np.minimum(r[:, k, None], s[None, k, :]))
    return out


def example_compose_fuzzy(scale=1.0):
    rng = np.random.default_rng(23)
    n = round(420 * scale**0.5)
    return rng.random((n, n), dtype=np.float32), rng.random((n, n), dtype=np.float32)


def best_match(demand, supply):
    """The (max, times) product, with the second factor transposed."""
    return (demand[:, None, :] * supply[None, :, :]).max(axis=2)


def example_best_match(scale=1.0):
    rng = np.random.default_rng(24)
    n = round(280 * scale**0.5)
    return rng.random((n, n)), rng.random((n, n))
