"""Small constant powers need no `pow`, and still agree with it everywhere."""

import numpy as np
import pytest

import tuner


def powers(x):
    return x**-3, x**-2, x**5, x**6, x**-1.5, x**-0.5, x**1.5, x**2.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_within_four_ulp_and_right_at_the_ends(dtype):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    ends = [0, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    x = np.concatenate([ends, 2 ** random.uniform(-20, 20, 3000)]).astype(dtype)
    x = np.concatenate([x, -x])
    compiled = tuner.jit(powers, strict=True)
    with np.errstate(all="ignore"):
        for actual, expected in zip(compiled(x), powers(x), strict=True):
            number = ~np.isnan(expected)
            assert np.array_equal(np.isnan(actual), ~number)
            assert np.array_equal(np.signbit(actual[number]), np.signbit(expected[number]))
            np.testing.assert_array_max_ulp(actual[number], expected[number], 4)
    assert "pow_" not in compiled.source and "power_float" not in compiled.source.replace(
        "fourth_power", ""
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_inverse_cube_of_a_root_neither_overflows_nor_underflows_early(dtype):
    def pull(x):
        return x**-1.5

    limits = np.finfo(dtype)
    x = np.exp2(np.linspace(limits.minexp - 20, limits.maxexp - 1, 50_001)).astype(dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_max_ulp(tuner.jit(pull, strict=True)(x), pull(x), 4)
