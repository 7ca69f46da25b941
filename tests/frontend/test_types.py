"""NumPy 2's promotion, and the arithmetic and exceptions of Python's own numbers."""

import sys

import numpy as np
import pytest

from tests.support import agree, normal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def extremes(dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.min + 1, 0, 1, 2, 7, 65, info.max - 1, info.max], dtype)
    values = np.append(values, np.array([-1, -7]).astype(dtype))
    return np.repeat(values, len(values)), np.tile(values, len(values))


def integer_operators(x, y):
    each = np.empty((5, len(x)), x.dtype)
    for i in range(len(x)):
        p, q = x[i], y[i]
        each[:, i] = p * q + 1, p // q, p % q, abs(p) // 2, (p + 1 > p) + (p - q < 0) * q
    wrapped = x + y, x - y, x * y, -x, abs(x), ~x, x**3, x << y, x >> y, x ^ y
    return each, wrapped, x // y, x % y, x / y, x < y, x > -1, x == 300, x + 1.5, x.sum()


def mixtures(x, y):
    return x + y, x * y[1], x[1] / y[2], x == y, x * 2, x * 2.5, x * 1j, x + True, np.where(x, x, y)


def python_numbers(i, j, x, y):
    whole = i // j, i % j, i / j, i**2, i << 2, i >> 1, -i, True + True, divmod(i, j), ~i
    real = x // y, x % y, x**2, i * x, int(x), round(x), abs(x), min(i, j), max(x, y), x < i
    return whole, real, (x + 1j) * y, bool(x), float(i), 2**-1


def stores(out, value):
    out[0] = 1
    out[1] = value
    out[2:] += value


def large_comparisons(i, x):
    return i == x, i < x, x <= i, i != x


def hashed(table, keys, multiplier):
    out = np.zeros(len(keys))
    for i in range(len(keys)):
        j = keys[i]
        if j >= 0 and 3 * j < len(table):
            out[i] = table[j]
        out[i] += table[(i * multiplier) >> 60]
    return out


def next_to_the_largest(table, keys):
    total = 0.0
    for j in keys:
        if j >= 0 and j + 1 < len(table):
            total += table[j + 1]
        if abs(j) < len(table):
            total += table[abs(j)]
    return total


def beyond_a_sentinel(costs, top):
    best = sys.maxsize
    for cost in costs[1:]:
        if cost > 0:
            best = int(cost)
    return best + 1 > 0, int(costs[0]) + 1 > 0, top + 1 > 0, -2 - top < 0, best - 1


@pytest.mark.parametrize("huge", [(0, 0, 0), (sys.maxsize, 1, 0), (0, 1, sys.maxsize)], ids=str)
def test_a_python_integer_never_wraps_around_at_a_sentinel(huge):
    compiled = agree(beyond_a_sentinel, lambda: (np.array([1, 2]), 3))
    args = np.array(huge[:2]), huge[2]
    with pytest.warns(RuntimeWarning, match="more than 64 bits"):
        assert compiled(*args) == beyond_a_sentinel(*args)


def power(x, exponent):
    return x**exponent


def test_numpys_shortcuts_for_powers_apply_to_arguments_too():
    compiled, special = None, np.array([-np.inf, -1, 0, 4])
    for args in (special, 1.5), (special, 0.5), (special > 0, 3), (special > 0, 2):
        compiled = agree(power, lambda args=args: args, compiled=compiled)


def negations(i, j):
    return -i, abs(i), i // j


def test_the_least_python_integer_is_negated_by_python():
    compiled = agree(negations, lambda: (-7, -1))
    with pytest.warns(RuntimeWarning, match="more than 64 bits"):
        assert compiled(-(2**63), -1) == (2**63,) * 3


def vanishing_terms(x, y):
    return (x[:, None] + 0 * y).sum(axis=1), x * (x < y), (x + y) - x


@pytest.mark.parametrize("math", ["exact", "safe", "fast"])
def test_terms_that_vanish_keep_their_nan(math):
    special = np.tile([1, np.nan, np.inf, 2], 9)
    agree(vanishing_terms, lambda: (special, special[::-1].copy()), math=math)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_round_as_in_numpy(dtype):
    agree(integer_operators, lambda: extremes(dtype), exact=True)


@pytest.mark.parametrize(
    "types",
    [
        ("bool", "bool"),
        ("bool", "uint8"),
        ("int8", "uint8"),
        ("uint64", "int64"),
        ("int16", "float32"),
        ("float32", "int32"),
        ("complex64", "float64"),
        ("float32", "complex128"),
    ],
    ids="-".join,
)
def test_promotion(types):
    agree(mixtures, lambda: tuple(np.arange(6).astype(dtype) for dtype in types))


def test_python_numbers():
    compiled = None
    for values in ((7, 2, 2.5, 0.75), (-7, 2, -3.5, 2.0), (7, -3, 0.0, -1.5)):
        compiled = agree(python_numbers, lambda v=values: v, compiled=compiled, exact=True)
    errors = {
        (1, 0, 1.0, 1.0): ZeroDivisionError,
        (1, 1, 1.0, 0.0): ZeroDivisionError,
        (1, 1, np.nan, 1.0): ValueError,
        (1, 1, np.inf, 1.0): OverflowError,
        (1, 1, 1e200, 1.0): OverflowError,
    }
    for values, error in errors.items():
        agree(python_numbers, lambda v=values: v, compiled=compiled, raises=error)


def test_python_compares_integers_with_floats_exactly():
    compiled = None
    for values in ((2**53 + 1, 2.0**53), (2**53, 2.0**53), (2**63 - 1, 2.0**63), (3, np.nan)):
        compiled = agree(large_comparisons, lambda v=values: v, compiled=compiled)


@pytest.mark.parametrize(
    ("dtype", "value", "error"),
    [
        ("uint8", 200, None),
        ("uint8", 300, OverflowError),
        ("int32", np.nan, ValueError),
        ("float32", 1j, TypeError),
        ("float32", np.float64(0.1), None),
    ],
)
def test_conversion_on_storing(dtype, value, error):
    agree(stores, lambda: (np.full(4, 100, dtype), value), raises=error, exact=True)


def test_an_index_that_wraps_around_is_not_taken_to_be_in_range():
    def make(key):
        return lambda: (normal(16), np.array([1, 2, 9, 4, key]), np.int64(2**62 + 2**60))

    compiled = agree(hashed, make(5))
    agree(hashed, make(2**62 - 1), compiled=compiled, raises=IndexError)
    compiled = agree(next_to_the_largest, lambda: (normal(16), np.array([1, 99, -5])))
    for key in (2**63 - 1, -(2**63)):
        make = lambda key=key: (normal(16), np.array([1, key]))  # noqa: E731
        agree(next_to_the_largest, make, compiled=compiled, raises=IndexError)
