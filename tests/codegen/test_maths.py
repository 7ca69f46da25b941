"""Maths functions stay within 4 ulp and honour special values, with or without a vector library."""

import numpy as np
import pytest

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


def exp_and_log(x, y):
    return np.exp(x), np.log(y)


def many(x):
    return np.exp(x), np.sin(x), np.cos(x), np.tanh(x), np.log(x), x**1.7, np.arctan2(x, 2.0)


def ulps(actual, exact):
    rounded = exact.astype(actual.dtype)
    odd = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[odd], rounded[odd])
    return np.max(np.abs(actual[~odd] - exact[~odd]) / np.spacing(np.abs(rounded[~odd])))


def vectorised(function, args, math="safe"):
    prepared = pipeline.prepare(function, args, math=math)
    bodies = [recipe.adapt(templates.CAUTIOUS, s, host.machine())[1] for s in prepared.subgraphs]
    return prepared, pipeline.emit(prepared, bodies)


@pytest.mark.parametrize("math", ["exact", "fast"])
@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 110), (np.float64, 760)])
def test_own_exp_and_log(monkeypatch, dtype, reach, math):
    monkeypatch.setattr(host, "vector_functions", frozenset)
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        x = np.r_[SPECIAL, rng.uniform(-reach, reach, 50_000), rng.normal(size=50_000)].astype(
            dtype
        )
        y = np.r_[SPECIAL, np.exp(x[len(SPECIAL) :].astype(float))].astype(dtype)
        exact = exp_and_log(x.astype(np.longdouble), y.astype(np.longdouble))
        prepared, source = vectorised(exp_and_log, (x, y), math)
        results = Kernel(toolchain.build(source), prepared.interface)(prepared.inputs)
        assert max(map(ulps, results, exact)) <= 2
    assert "__builtin_exp" not in source
    assert toolchain.vectorised_lines(source)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_four_ulp(dtype):
    x = np.r_[SPECIAL, np.random.default_rng(1).uniform(-30, 30, 20_000)].astype(dtype)
    with np.errstate(all="ignore"):
        exact = list(many(x.astype(np.longdouble)))
        exact[5] = x.astype(np.longdouble) ** np.longdouble(dtype(1.7))
        assert max(map(ulps, tuner.jit(many, strict=True)(x), exact)) <= 4


def test_a_loop_with_maths_functions_is_vectorised():
    _, source = vectorised(exp_and_log, (np.ones(1000), np.ones(1000)))
    lines = source.splitlines()
    assert any(
        "tn_exp_" in " ".join(lines[k - 1 : k + 2]) for k in toolchain.vectorised_lines(source)
    )


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_magnitude_and_exponential(dtype):
    def both(z):
        return np.abs(z), np.exp(z)

    parts = [*SPECIAL, 710.1, 89.0, 1e30, 2.5, -7.25]
    with np.errstate(all="ignore"):
        z = np.array([complex(x, y) for x in parts for y in parts if not 1e-50 < y < 1e-40], dtype)
        pairs = zip(tuner.jit(both, strict=True)(z), both(z), strict=True)
    for actual, expected in pairs:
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
