"""Each kind of kernel in both dialects, at sizes that leave blocks partly empty."""

import math

import numpy as np
import pytest

from tests.device import functions as f
from tests.device.support import OnDevice
from tests.support import normal
from tuner.transforms.steps import Fuse, Gemm, Grid, Rows, Tiles

pytestmark = pytest.mark.kernels


def matches(function, make_args, sizes, target, steps, shows, limits=None, **tolerance):
    run = OnDevice(function, make_args(*sizes[0]), target, steps, **limits or {})
    assert shows in run.text
    for size in sizes:
        run.check(lambda: make_args(*size), **tolerance)  # noqa: B023


def test_a_stencil_with_several_points_for_each_thread(target):
    sizes = [(37, 70), (130, 19), (17, 300)]
    steps = Fuse(), Grid(64, 16, 4)
    matches(f.diffuse, lambda *n: (normal(*n), 23), sizes, target, steps, "unrolled", exact=True)


@pytest.mark.parametrize("threads", [32, 128])
def test_rows_with_sums_of_a_block(target, threads):
    steps, sizes = (Fuse(), Rows(threads), Grid()), [(40, 70), (19, 300)]
    matches(f.softmax, lambda *n: (normal(*n),), sizes, target, steps, "(block)")


def test_totals_and_shared_sums(target):
    def arguments(rows, columns, special):
        x = normal(rows, columns)
        x[-1, -1] = special
        return (x,)

    sizes = [(300, 21, 0.0), (18, 900, np.nan), (40, 40, np.inf)]
    matches(f.moments, arguments, sizes, target, (Grid(32),), "(atomic)")


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_product_in_tiles(target, dtype):
    def arguments(m, k, n):
        unit = 1 + 2j if dtype is np.complex128 else 1
        return (normal(m, k) * unit).astype(dtype), normal(n, k, seed=1).astype(dtype).T

    sizes = [(70, 45, 33), (17, 1100, 20)]
    matches(f.product, arguments, sizes, target, (Tiles(2, 8),), "in shared", {"units": 8})


def test_a_triangular_product_over_another_semiring(target):
    def arguments(n, k):
        a, b = (np.int32(100 * normal(n, k, seed=seed)) for seed in (0, 1))
        return a, b, np.full((n, n), 50, np.int32)

    matches(f.routes, arguments, [(70, 37), (20, 18)], target, (Tiles(),), "in shared")


def test_products_by_cublas_in_any_layout(cuda):
    for layout in (
        np.ascontiguousarray,
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[::-1, ::2],
    ):

        def arguments(layout=layout):
            return layout(normal(70, 45)), layout(normal(45, 33, seed=1))

        run = OnDevice(f.product, arguments(), cuda, (Gemm(), Grid()))
        assert "call dgemm" in run.text
        run.check(arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_scatters(target, dtype):
    def arguments(n):
        where = np.random.default_rng(0).integers(30, size=n)
        return where, np.rint(9 * normal(n)).astype(dtype), np.zeros(30, dtype), np.ones(30, dtype)

    matches(f.scatter, arguments, [(1500,), (20,)], target, (Grid(),), "(atomic)", exact=True)


def test_compressed_rows_get_a_warp_each(target):
    def arguments(rows):
        first = np.concatenate([[0], np.cumsum(np.arange(rows) % 7 * 11)])
        return first, np.arange(first[-1]) * 5 % 99, normal(first[-1]), normal(99)

    steps = Fuse(), Rows(), Grid()
    matches(f.sparse, arguments, [(50,), (20,)], target, steps, "thread(0, 32)")


@pytest.mark.parametrize("steps", [(Grid(),), (Grid(part=False),), (Rows(32, True), Grid())])
def test_arrays_of_each_iteration_are_made_in_batches(target, steps):
    limits, sizes = {"scratch_bytes": 4000}, [(50, 40), (20, 700)]
    matches(f.smooth_rows, lambda *n: (normal(*n),), sizes, target, steps, "batch", limits)


def test_integers_wrap_and_names_may_be_the_languages_own_words(target):
    def mix(kernel, half, new, float2):
        small = (kernel * kernel + 1 > kernel).astype(np.int64) + abs(kernel) + half * half
        return small, new * 6364136223846793005 + 1 > new, -new // float2

    def arguments():
        ends = np.resize([np.iinfo(np.int64).min, np.iinfo(np.int64).max, 3], 300)
        half = np.full(300, 65535, np.uint16)
        return (ends >> 32).astype(np.int32), half, ends, np.resize([-1, 7], 300)

    with np.errstate(over="ignore"):
        OnDevice(mix, arguments(), target).check(arguments)


def test_maths_and_complex_numbers(target):
    def formulas(x, z):
        real = np.exp(x) + np.arctan2(x, 2) * np.tanh(x) - np.abs(x) ** 1.5 + x % 0.3 + np.floor(x)
        turned = np.exp(1j * z) / np.conj(z) - z * z + np.abs(z)
        return (
            real,
            np.where(z == 0, -z, turned),
            np.isfinite(z),
            np.maximum(x, 0),
            z.astype(np.complex128),
        )

    def arguments():
        x = normal(300, dtype=np.float32)
        x[:2] = np.nan, -np.inf
        return x, (normal(300) + 1j * normal(300, seed=1)).astype(np.complex64)

    with np.errstate(all="ignore"):
        OnDevice(formulas, arguments(), target).check(arguments)


def test_exact_arithmetic_is_not_fused(target):
    def arguments():
        return normal(300), normal(300, seed=1)

    def polynomial(x, y):
        return x * y + x / y - np.sqrt(x * x)

    OnDevice(polynomial, arguments(), target, math="exact").check(arguments, exact=True)


def test_a_long_float32_sum_keeps_its_digits(opencl):
    def total(x):
        return x.sum(), x.reshape(-1, 20).sum(axis=0)

    x = np.full(2_000_000, 0.1, np.float32)
    whole, columns = OnDevice(total, (x,), opencl)(x)
    assert math.isclose(whole, 2e5, rel_tol=1e-6)
    np.testing.assert_allclose(columns, 1e4, rtol=1e-5)
