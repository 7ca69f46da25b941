"""Packed products and BLAS calls, compiled and compared with NumPy."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from tests.support import assert_same, normal
from tuner import pipeline
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Kernel
from tuner.transforms import recipe
from tuner.transforms.steps import Blas, Pack


def check(function, args, step, math="safe"):
    """Gives the C source. The caches are taken to be small, so that there are several blocks."""
    machine = replace(host.machine(), l1=2048, l2=8192)
    theirs = copy.deepcopy(args)
    prepared = pipeline.prepare(function, args, math=math)
    adapted = [recipe.adapt((step,), subgraph, machine) for subgraph in prepared.subgraphs]
    assert any(kept for kept, _ in adapted)
    source = pipeline.emit(prepared, [body for _, body in adapted])
    actual = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
    with np.errstate(all="ignore"):
        assert_same((actual, args), (function(*theirs), theirs))
    return source


def matrix(rows, columns, dtype, seed=0):
    real, imaginary = 9 * normal(2, rows, columns, seed=seed)
    if np.dtype(dtype).kind == "c":
        return (real + 1j * imaginary).astype(dtype)
    return real > 12 if dtype is bool else real.astype(int).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16", "i1", "i4", "i8", bool])
def test_every_type(dtype):
    check(lambda a, b: a @ b, (matrix(431, 45, dtype), matrix(45, 131, dtype, 1)), Pack())


def test_mixed_types_conjugates_and_exact_math():
    args = matrix(45, 37, "c16"), matrix(45, 29, "f4", 1)
    check(lambda a, b: a.conj().T @ b, args, Pack(vectors=4), math="exact")


def test_complex_terms_that_are_not_products():
    def terms(a, b):
        return np.abs(a[:, :, None] - b).max(axis=1), (a[:, :, None] / b).sum(axis=1)

    check(terms, (matrix(21, 30, "c16"), matrix(30, 23, "c16", 1)), Pack())


def test_a_long_sum_in_single_precision():
    args = normal(7, 5000, dtype="f4"), normal(5000, 19, seed=1, dtype="f4")
    check(lambda a, b: a @ b, args, Pack())


def test_the_tropical_semiring_passes_on_nan():
    a, b = normal(31, 50), normal(50, 43, seed=1)
    a[3, 7], a[4], b[9, 11] = np.nan, np.inf, -np.inf
    check(lambda a, b: (a[:, :, None] + b).min(axis=1), (a, b), Pack())


def test_distances_with_their_roots():
    def distances(x, y):
        return np.sqrt(((x[:, None] - y) ** 2).sum(axis=-1))

    check(distances, (normal(53, 14), normal(27, 14, seed=1)), Pack(rows=4, vectors=3))


def test_terms_outside_a_triangle_are_never_added():
    def triangular(a, b):
        for i in range(len(b)):
            for j in range(b.shape[1]):
                b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])

    a, b = normal(61, 61), normal(61, 35, seed=1)
    a[np.triu_indices(61)], b[20, 3] = np.nan, np.inf
    check(triangular, (a, b), Pack())


def test_an_update_of_rank_2k():
    def update(c, a, b, keep):
        for i in range(len(c)):
            c[i, : i + 1] *= keep
            for k in range(a.shape[1]):
                c[i, : i + 1] += a[: i + 1, k] * b[i, k] + b[: i + 1, k] * a[i, k]

    check(update, (normal(59, 59), normal(59, 33, seed=1), normal(59, 33, seed=2), 0.5), Pack())


def test_a_mirrored_covariance():
    def covariance(data):
        c = np.zeros((data.shape[1],) * 2)
        for i in range(len(c)):
            c[i:, i] = c[i, i:] = data[:, i] @ data[:, i:] / len(data)
        return c

    check(covariance, (normal(47, 39),), Pack())


def by_windows(x, w):
    size = len(w)
    y = np.empty((len(x), x.shape[1] - size + 1, x.shape[2] - size + 1, w.shape[3]))
    for r in range(y.shape[1]):
        for c in range(y.shape[2]):
            y[:, r, c] = np.sum(x[:, r : r + size, c : c + size, :, None] * w, axis=(1, 2, 3))
    return np.maximum(y, 0.0)


def by_shifts(x, w):
    height, width = x.shape[1] - len(w) + 1, x.shape[2] - len(w) + 1
    y = np.zeros((len(x), height, width, w.shape[3]))
    for r in range(len(w)):
        for c in range(len(w)):
            y += x[:, r : r + height, c : c + width] @ w[r, c]
    return y


def channels_first(x, w):
    height, width = x.shape[2] - len(w) + 1, x.shape[3] - len(w) + 1
    y = np.zeros((len(x), w.shape[3], height, width))
    for r in range(len(w)):
        for c in range(len(w)):
            y += np.einsum("nchw,cf->nfhw", x[:, :, r : r + height, c : c + width], w[r, c])
    return y


@pytest.mark.parametrize("convolution", [by_windows, by_shifts, channels_first])
def test_convolutions(convolution):
    check(convolution, (normal(3, 11, 13, 11), normal(5, 5, 11, 19, seed=1)), Pack())


def test_blas_takes_the_axis_that_is_contiguous():
    def transform(c, t):
        return np.einsum("rj,iars->iajs", c, t)

    source = check(transform, (normal(13, 9), normal(5, 6, 13, 11, seed=1)), Blas())
    call = source[source.index("cx->gemm(") :].splitlines()[0]
    assert call.count(", 1}") == 2


def test_a_stack_of_matrices_is_one_call():
    source = check(lambda a, b: a @ b, (normal(6, 7, 9, 21), normal(21, 17, seed=1)), Blas())
    assert "for (" not in source[source.index("static int region_0") : source.index("cx->gemm(")]


@pytest.mark.parametrize("beta", [0.5, 0.0, np.inf])
@pytest.mark.parametrize("step", [1, 2], ids=["packed", "strided"])
def test_blas_scales_its_target_and_keeps_nan(beta, step):
    def update(c, a, b, alpha, beta):
        c[:] = alpha * a @ b + beta * c

    c = normal(33, 29 * step)[:, ::step]
    c[2, 3] = np.nan
    check(update, (c, normal(33, 21, seed=1), normal(21, 29, seed=2), 1.5, beta), Blas())


def test_single_precision_complex_terms_in_a_wider_sum():
    def gram(a):
        return (a[:, :, None] * a.T[None]).sum(axis=1)

    check(gram, (matrix(9, 7, np.complex64),), Pack())


@pytest.mark.parametrize(("channels", "filters"), [(3, 5), (3, 37), (5, 16)])
@pytest.mark.parametrize("is_plain", [True, False])
def test_windows_of_a_constant_size(channels, filters, is_plain):
    def convolved(x, w):
        y = np.empty((x.shape[0] - 2, x.shape[1] - 1, w.shape[3]), x.dtype)
        for r in range(len(y)):
            for c in range(y.shape[1]):
                window = x[r : r + 3, c : c + 2, :, None]
                y[r, c] = np.sum((window if is_plain else -abs(window)) * w, axis=(0, 1, 2))
        return np.maximum(y, -99)

    x = matrix(19, 23 * channels, "f4").reshape(19, 23, channels)
    w = matrix(6 * channels, filters, "f4", 1).reshape(3, 2, channels, filters)
    check(convolved, (x, w), Pack())
