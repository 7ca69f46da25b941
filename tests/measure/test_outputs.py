from dataclasses import replace

import numpy as np
import pytest
from numpy import empty

from tuner.measure.observing import Subject, observe, rounding_noise
from tuner.measure.outputs import difference, outputs_of


def compare(expected, actual):
    return difference(outputs_of(expected, (), ()), outputs_of(actual, (), ()), "safe")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_rounding_passes_and_one_wrong_element_does_not(dtype):
    terms = np.random.default_rng(0).standard_normal((300, 40_000)).astype(dtype)
    expected, reordered = terms.sum(axis=0), terms[::-1].sum(axis=0)
    assert (expected != reordered).any()
    assert compare(expected, reordered * (1 + 4 * np.finfo(dtype).eps)) is None
    reordered[35_000] -= terms[0, 35_000]
    assert compare(expected, reordered).startswith("result[35000] is")


def test_huge_elements_do_not_excuse_errors_in_small_ones():
    expected = np.where(np.arange(100) % 3, 1e30, 1.0)
    assert compare(expected, np.where(np.arange(100) == 30, 1.001, expected))


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (np.array([2**60]), np.array([2**60 + 1])),
        (np.array([True]), np.array([False])),
        (np.array([np.nan, 1.0]), np.array([1.0, 1.0])),
        (np.array([1.0]), np.array([np.nan])),
        (np.array([np.inf]), np.array([-np.inf])),
        (np.array([np.inf]), np.array([1e308])),
        (np.ones(2), np.ones(2, np.float32)),
        (np.ones(2), np.ones((1, 2))),
        (np.float32(1), np.float64(1)),
        (np.array(1.0), np.float64(1)),
        (1.0, 1),
        ((1, 2), [1, 2]),
        ((1, 2), (1, 2, 3)),
        ({"a": 1}, {"b": 1}),
        (None, 0),
        (list(range(100)), [*range(99), 0]),
    ],
)
def test_differences_are_found(expected, actual):
    assert compare(expected, expected) is None
    assert compare(expected, actual)


def test_a_python_number_may_take_the_type_of_its_other_paths():
    assert compare((0, 1.5), (np.float64(0), np.float32(1.5))) is None


def test_written_inputs_count():
    expected = outputs_of(None, (1, np.zeros(3)), [1])
    assert "input 1[0]" in difference(expected, outputs_of(None, (1, np.ones(3)), [1]), "safe")


def subject_of(function, *arrays):
    saved = [array.copy() for array in arrays]

    def restore():
        for array, contents in zip(arrays, saved, strict=True):
            array[...] = contents

    return Subject(lambda: function(*arrays), restore, arrays, (), globals())


@pytest.mark.parametrize("name", ["np.empty", "empty", "np.empty_like"])
def test_uninitialised_elements_may_hold_anything(name):
    def interior(x):
        out = {"np.empty": np.empty, "empty": empty}.get(name, lambda _: np.empty_like(x))(x.shape)
        out[1:-1] = x[1:-1]
        return 2 * out

    before = np.empty
    expected, _ = observe(subject_of(interior, np.arange(4.0)), "safe")
    assert np.empty is before is empty

    def check(values):
        return difference(expected, outputs_of(np.array(values), (), ()), "safe")

    assert check([np.nan, 2, 4, 77]) is None
    assert check([0.0, 2, 5, 0])


def test_a_result_that_is_only_rounding_error_gets_slack():
    x = np.random.default_rng(1).random(1000)
    subject = subject_of(lambda x: (x - x.mean()).sum(), x)
    expected, _ = observe(subject, "safe")
    reordered = outputs_of((x - x.mean()).cumsum()[-1], (), ())
    assert difference(expected, reordered, "safe")
    expected = [replace(expected[0], slack=rounding_noise(subject, "safe")[0])]
    assert difference(expected, reordered, "safe") is None
    assert difference(expected, outputs_of(np.float64(1e-8), (), ()), "safe")


def test_read_only_inputs_show_their_rounding_too():
    x = np.random.default_rng(1).random(1000)
    lent = np.broadcast_to(x, (2, 1000))
    subject = replace(subject_of(lambda x: (x - x.mean()).sum(), x), inputs=[lent])
    assert 0 < rounding_noise(subject, "safe")[0] < 1e-9
    assert not lent.flags.writeable


def test_so_does_a_norm_of_rounding_errors():
    x = np.random.default_rng(2).random(100_000)
    subject = subject_of(lambda x: np.linalg.norm(np.sqrt(x) ** 2 - x), x)
    expected = [replace(observe(subject, "safe")[0][0], slack=rounding_noise(subject, "safe")[0])]
    assert difference(expected, outputs_of(np.float64(0), (), ()), "safe") is None
    assert difference(expected, outputs_of(np.float64(1e-8), (), ()), "safe")
