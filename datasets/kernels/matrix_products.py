"""Products of matrices, over the reals and over other semirings."""

from typing import Literal

import numpy as np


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


def matrix_product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), dtype=a.dtype)
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            c[i, :] += a[i, k] * b[k, :]
    return c


def example_matrix_product(scale=1.0):
    rng = np.random.default_rng(21)
    n = round(480 * scale**0.5)
    return rng.integers(0, 9, (n, n), dtype=np.int32), rng.integers(0, 9, (n, n), dtype=np.int32)


def matrix_product__transposed(a, b):
    return a.T @ b


def example_matrix_product__transposed(scale=1.0):
    rng = np.random.default_rng(20)
    rows = round(40_000 * scale)
    return rng.random((rows, 40)), rng.random((rows, 56))


def transform_blocks(frames, blocks):
    """Many small products."""
    return frames @ blocks


def example_transform_blocks(scale=1.0, variant: Literal["tiny", "small"] = "tiny"):
    rng = np.random.default_rng(22)
    count, n = (100_000, 4) if variant == "tiny" else (1536, 36)
    shape = (round(count * scale), n, n)
    return rng.random(shape), rng.random(shape)


def beam_power(steering, snapshots):
    """The mean power that an array of antennas receives from each direction."""
    beams = steering.conj() @ snapshots
    return (beams.real**2 + beams.imag**2).mean(axis=1)


def example_beam_power(scale=1.0):
    rng = np.random.default_rng(76)
    n = round(640 * scale**0.5)
    steering, snapshots = np.exp(6j * rng.random((n, 48))), np.exp(6j * rng.random((48, 2 * n)))
    return steering.astype(np.complex64), snapshots.astype(np.complex64)


def mahalanobis(points, mean, precision):
    centred = points - mean
    return np.sqrt(np.einsum("ij,ij->i", centred @ precision, centred))


def example_mahalanobis(scale=1.0):
    rng = np.random.default_rng(77)
    precision = np.eye(24) + 0.02 * rng.random((24, 24))
    return rng.random((round(160_000 * scale), 24)), rng.random(24), precision
