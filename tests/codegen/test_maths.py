"""Maths functions stay within 4 ulp and honour special values, with or without a vector library."""

from math import erf as exact_erf

import numpy as np
import pytest
from scipy import special

import tuner
from tuner import pipeline
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Kernel
from tuner.transforms import recipe, templates

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    np.inf,
    -np.inf,
    np.nan,
    1e-310,
    1e-42,
    709.7,
    -745.0,
    88.7,
    -103.0,
]


def many(x):
    return (
        *(np.exp(x), np.expm1(x), np.sin(x), np.cos(x), np.tanh(x), np.sinh(x), np.cosh(x)),
        *(np.log(x), np.log2(x), np.log1p(x), np.arctan(x), np.tan(x), np.cbrt(x)),
    )


def pairs(x, y):
    return x**y, np.arctan2(x, y), np.hypot(x, y)


def ulps(actual, exact):
    rounded = exact.astype(actual.dtype)
    odd = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[odd], rounded[odd])
    zeros = rounded == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(rounded[zeros]))
    return np.max(np.abs(actual[~odd] - exact[~odd]) / np.spacing(np.abs(rounded[~odd])))


def vectorised(function, args, math="safe"):
    prepared = pipeline.prepare(function, args, math=math)
    bodies = [recipe.adapt(templates.CAUTIOUS, s, host.machine())[1] for s in prepared.subgraphs]
    return prepared, pipeline.emit(prepared, bodies)


def samples(dtype, seed):
    rng, reach, count = np.random.default_rng(seed), np.log(np.finfo(dtype).max) + 40, 20_000
    sizes = np.exp(rng.uniform(-reach, reach, count)) * rng.choice([-1, 1], count)
    turns = np.pi / 2 * rng.integers(-20_000, 20_000, count)
    spread = (rng.uniform(-end, end, count) for end in (2, 30, reach))
    return np.concatenate([SPECIAL, sizes, turns, *spread]).astype(dtype)


def errors(function, args, math):
    prepared, source = vectorised(function, args, math)
    assert toolchain.VECTOR_MARK in source
    results = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
    return list(map(ulps, results, function(*(arg.astype(np.longdouble) for arg in args))))


@pytest.mark.parametrize(("math", "library"), [("exact", False), ("safe", True), ("fast", False)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_four_ulp(monkeypatch, dtype, math, library):
    if not library:
        monkeypatch.setattr(host, "vector_functions", frozenset)
    with np.errstate(all="ignore"):
        x, y = samples(dtype, 0), np.random.default_rng(1).permutation(samples(dtype, 1))
        special = np.meshgrid(*[np.array([*SPECIAL, 2.0, -3.0], dtype)] * 2)
        operands = [np.r_[odd.ravel(), rest] for odd, rest in zip(special, (x, y), strict=True)]
        found = errors(many, (x,), math) + errors(pairs, operands, math)
    assert max(found) <= 4, found


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_results_are_exact(dtype):
    def whole(x, k):
        return np.log2(2**k), x**k, np.exp(0 * x), np.cos(0 * x), np.hypot(3 * x, 4 * x)

    x, k = (part.ravel().astype(dtype) for part in np.mgrid[1:11, 0:8])
    prepared, source = vectorised(whole, (x, k))
    results = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
    np.testing.assert_array_equal(results, whole(x.astype(float), k.astype(float)))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_magnitude_and_exponential(dtype):
    def both(z):
        return np.abs(z), np.exp(z)

    parts = [*SPECIAL, 710.1, 89.0, 1e30, 2.5, -7.25]
    with np.errstate(all="ignore"):
        z = np.array([complex(x, y) for x in parts for y in parts if not 1e-50 < y < 1e-40], dtype)
        both_ways = zip(tuner.jit(both, strict=True)(z), both(z), strict=True)
    for actual, expected in both_ways:
        assert actual.dtype == expected.dtype
        info = np.finfo(dtype)
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(actual), part(expected), 4 * info.eps, info.tiny)


def test_integers_convert_to_floats_exactly_in_a_vector_loop():
    def converted(k):
        return k * 1.0

    edges = [0, -1, 2**63 - 1, -(2**63), 2**53 + 1, -(2**53) - 3, 2**32, -(2**31)]
    k = np.r_[edges, np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 5000)]
    prepared, source = vectorised(converted, (k,))
    result = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
    assert result.tobytes() == converted(k).tobytes()
    assert toolchain.vectorised_lines(source)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_error_function(dtype):
    def both(x):
        return special.erf(x), special.erfc(x / 8)

    with np.errstate(all="ignore"):
        x = np.r_[samples(dtype, 0), np.linspace(-4.2, 4.2, 200_001).astype(dtype)]
    prepared, source = vectorised(both, (x,))
    erf, erfc = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
    assert ulps(erf, np.vectorize(exact_erf)(x.astype(float))) <= 4
    np.testing.assert_allclose(erfc, special.erfc(x / 8), rtol=1e-5, atol=1e-36)
