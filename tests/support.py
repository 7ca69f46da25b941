"""Runs a function compiled and as written, and compares all that a caller can observe."""

import collections
import warnings

import numpy as np

import tuner


def normal(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_same(actual, expected, *, exact=False, rtol=None, where="result"):
    """Types, structure, dtypes, shapes and values. Floats are close unless `exact`."""
    assert type(actual) is type(expected), f"{where}: {type(actual)} is not {type(expected)}"
    options = {"exact": exact, "rtol": rtol}
    if isinstance(expected, dict):
        assert list(actual) == list(expected), where
        assert_same(list(actual.values()), list(expected.values()), **options, where=where)
    elif isinstance(expected, set):
        assert actual == expected, where
    elif isinstance(expected, tuple | list | collections.deque):
        assert len(actual) == len(expected), where
        for k, (x, y) in enumerate(zip(actual, expected, strict=True)):
            assert_same(x, y, **options, where=f"{where}[{k}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        _assert_same_numbers(np.asarray(actual), np.asarray(expected), exact, rtol, where)
    elif isinstance(expected, int | str):
        assert actual == expected, where
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(actual), vars(expected), **options, where=where)


def _assert_same_numbers(actual, expected, exact, rtol, where):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    if exact or expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    rtol = rtol or (2e-5 if np.finfo(expected.dtype).bits == 32 else 1e-11)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol * scale, err_msg=where)


def _arrays(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def sharing(result, args):
    results = _arrays(result)
    return [[np.shares_memory(x, y) for y in (*_arrays(args), *results)] for x in results]


def _outcome(function, args):
    try:
        return function(*args), None
    except tuner.Unsupported:
        raise
    except Exception as error:
        return None, error


def agree(function, make_args, *, compiled=None, exact=False, rtol=None, raises=None, **options):
    """Compares results, arguments afterwards, aliasing and exceptions. Gives the tuned function.

    `make_args()` returns a fresh tuple of arguments. Running as Python is an error.
    """
    compiled = compiled or tuner.jit(function, strict=True, **options)
    theirs, ours = make_args(), make_args()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        expected, expected_error = _outcome(function, theirs)
        warnings.filterwarnings("error", message=".*as written")
        actual, error = _outcome(compiled, ours)
    if raises is None and (expected_error or error):
        raise expected_error or error
    assert isinstance(expected_error, raises or type(None)), repr(expected_error)
    assert type(error) is type(expected_error), repr(error)
    assert compiled.source is not None
    assert_same(actual, expected, exact=exact, rtol=rtol)
    assert_same(ours, theirs, exact=exact, rtol=rtol, where="arguments")
    assert sharing(actual, ours) == sharing(expected, theirs)
    return compiled
