import numpy as np
import pytest

from tests.frontend.functions.samples import awkward, check, sample, with_gaps


def test_taking_and_finding():
    def f(a, k):
        order = np.argsort(a, axis=1)
        placed = np.zeros_like(a)
        np.put_along_axis(placed, order[:, :2], 1, axis=1)
        return (
            *(np.take(a, k), a.take(k, 1, mode="wrap"), np.take(a, k, 0, mode="clip"), a.take(2)),
            *(np.take(a, 1, axis=0), np.take_along_axis(a, order, 1), placed, np.argwhere(a > 0)),
            *(np.flatnonzero(a > 1), np.unravel_index(np.argmax(a), a.shape)),
            *(np.unravel_index(abs(k), (3, 4)), np.ravel_multi_index((abs(k), 1), (12, 2))),
        )

    check(f, sample("float64", 3, 4), np.array([[0, -2], [11, 5]], np.int32))


def test_bincount():
    def f(k, w, n):
        return np.bincount(k), np.bincount(k, w, minlength=n), np.bincount(k[:0], minlength=n)

    compiled = None
    for n in (20, 2):
        compiled = check(f, sample("uint8", 30), sample("float32", 30), n, compiled=compiled)


def test_searching_in_sorted_arrays():
    def f(table, x):
        edges = table[1:-2]
        return (
            *(
                np.searchsorted(table, x),
                table.searchsorted(x, side="right"),
                table.searchsorted(1),
            ),
            *(np.digitize(x, edges), np.digitize(x, edges[::-1], right=True), np.isin(x, edges)),
        )

    check(f, np.sort(awkward()), awkward("float32").reshape(3, 4))


def test_interp():
    def f(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(0.7, xp, fp), np.interp(x, xp[:1], fp[:1], -5, 5)

    compiled = check(f, awkward(), np.array([-2, 0, 1, 2.5]), sample("float64", 4))
    check(f, awkward(), np.arange(4.0), np.array([1, np.inf, np.inf, 0]), compiled=compiled)


@pytest.mark.parametrize("a", [with_gaps().round(), sample("int8", 3, 5), np.zeros((0, 2))])
def test_unique(a):
    check(lambda a: (np.unique(a), np.unique(a, True, True, return_counts=True)), a)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda k: np.take(k, k), IndexError),
        (lambda k: np.bincount(k), ValueError),
        (lambda k: np.unravel_index(k, (9, 9)), ValueError),
        (lambda k: np.digitize(1, k), ValueError),
    ],
)
def test_errors(function, error):
    check(function, np.array([1, -4, 2]), raises=error)
