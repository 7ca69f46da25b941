"""Written by `datasets/generate.py --first 0 --count 8`; do not edit."""

# ruff: noqa: E501
# fmt: off
import numpy as np


def random_0(a):
    """A chain of stencils."""
    t0 = (a[:-2, 1:-1, 1:-1] + a[2:, 1:-1, 1:-1] + a[1:-1, :-2, 1:-1] + a[1:-1, 2:, 1:-1] + a[1:-1, 1:-1, :-2] + a[1:-1, 1:-1, 2:]) * 0.167
    t1 = 0.5 + np.tanh(t0 * a[1:-1, 1:-1, 1:-1])
    t2 = (t1[:-4, :, :] + t1[1:-3, :, :] + t1[3:-1, :, :] + t1[4:, :, :]) * 0.25
    t3 = (t2[:-2, :, :] + t2[2:, :, :]) * 0.5
    return t3


def example_random_0(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(159 * scale ** (1 / 3))
    a = rng.uniform(0.5, 1.5, (n,) * 3).astype(np.float64, order="F")
    return (a,)


def random_1(a):
    """Steps in time."""
    for _ in range(4):
        t0 = (a[:-2] + a[2:]) * 0.5
        t1 = (t0[:-4] + t0[1:-3] + t0[3:-1] + t0[4:]) * 0.25
        a[3:-3] = t1


def example_random_1(scale=1.0):
    rng = np.random.default_rng(1)
    n = round(2000000 * scale ** (1 / 1))
    a = rng.uniform(0.5, 1.5, (n,) * 1).astype(np.float32, order="F")
    return (a,)


def random_2(a, b, rows, w):
    """Rows of features."""
    t0 = a @ w
    t1 = 0.5 + np.exp(-t0) * b
    t2 = t1 * b[rows]
    return t2


def example_random_2(scale=1.0):
    rng = np.random.default_rng(2)
    n = round(62500 * scale)
    a = rng.uniform(0.5, 1.5, (n, 64)).astype(np.float32, order="C")
    b = rng.uniform(0.5, 1.5, (n, 64)).astype(np.float32, order="C")
    rows = np.sort(rng.integers(0, n, n))
    w = rng.uniform(0, 2 / 64, (64, 64)).astype(np.float32)
    return (a, b, rows, w,)


def random_3(a):
    """Sweeps over a grid."""
    t0 = 0.5 * a
    for i in range(1, t0.shape[1]):
        t0[:, i] += 0.5 * t0[:, i - 1]
    t3 = (t0[:-2, 1:-1] + t0[2:, 1:-1] + t0[1:-1, :-2] + t0[1:-1, 2:]) * 0.25
    t4 = t3 / t3.max(axis=0, keepdims=True)
    return t4


def example_random_3(scale=1.0):
    rng = np.random.default_rng(3)
    n = round(2000 * scale ** (1 / 2))
    a = rng.uniform(0.5, 1.5, (n,) * 2).astype(np.float64, order="C")
    return (a,)


def random_4(a, b):
    """A chain of stencils."""
    t0 = (a[:-2] + a[2:]) * 0.5
    t1 = 0.5 + np.tanh(t0 * b[1:-1])
    t2 = (t1[:-4] + t1[1:-3] + t1[3:-1] + t1[4:]) * 0.25
    t3 = 0.5 * (t2 + a[3:-3])
    return t3.sum(axis=0)


def example_random_4(scale=1.0):
    rng = np.random.default_rng(4)
    n = round(2000000 * scale ** (1 / 1))
    a = rng.uniform(0.5, 1.5, (n,) * 1).astype(np.float64, order="F")
    b = rng.uniform(0.5, 1.5, (n,) * 1).astype(np.float64, order="F")
    return (a, b,)


def random_5(a):
    """Steps in time."""
    for _ in range(8):
        t0 = (a[:, :-4] + a[:, 1:-3] + a[:, 3:-1] + a[:, 4:]) * 0.25
        t1 = (t0[:-2, 1:-1] + t0[2:, 1:-1] + t0[1:-1, :-2] + t0[1:-1, 2:]) * 0.25
        a[1:-1, 3:-3] = t1


def example_random_5(scale=1.0):
    rng = np.random.default_rng(5)
    n = round(1414 * scale ** (1 / 2))
    a = rng.uniform(0.5, 1.5, (n,) * 2).astype(np.float64, order="C")
    return (a,)


def random_6(a, b, w):
    """Rows of features."""
    t0 = a @ w
    t1 = np.maximum(t0, 0.8 * b)
    t2 = 0.5 * t1
    for i in range(1, t2.shape[1]):
        t2[:, i] += 0.5 * t2[:, i - 1]
    return t2


def example_random_6(scale=1.0):
    rng = np.random.default_rng(6)
    n = round(31250 * scale)
    a = rng.uniform(0.5, 1.5, (n, 64)).astype(np.float64, order="F")
    b = rng.uniform(0.5, 1.5, (n, 64)).astype(np.float64, order="F")
    w = rng.uniform(0, 2 / 64, (64, 64)).astype(np.float64)
    return (a, b, w,)


def random_7(a):
    """Sweeps over a grid."""
    t0 = 0.5 * a
    for i in range(1, t0.shape[0]):
        t0[i] += 0.5 * t0[i - 1]
    t3 = (t0[:-2, :] + t0[2:, :]) * 0.5
    t4 = 0.5 * t3
    for i in range(1, t4.shape[0]):
        t4[i] += 0.5 * t4[i - 1]
    return t4


def example_random_7(scale=1.0):
    rng = np.random.default_rng(7)
    n = round(1414 * scale ** (1 / 2))
    a = rng.uniform(0.5, 1.5, (n,) * 2).astype(np.float32, order="F")
    return (a,)
