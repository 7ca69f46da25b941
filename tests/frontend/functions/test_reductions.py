import numpy as np
import pytest

from tests.frontend.functions.samples import check, refused, sample, with_gaps


@pytest.mark.parametrize(
    ("dtype", "axis"), [("float32", None), ("float64", (0, 2)), ("uint8", -1), ("bool", 0)]
)
def test_reductions(dtype, axis):
    def f(a, axis):
        functions = (np.sum, np.prod, np.min, np.max, np.any, np.all, np.mean, np.var, np.std)
        return [function(a, axis) for function in functions], np.count_nonzero(a, axis)

    check(f, sample(dtype, 3, 2, 4), axis)


def test_methods_and_options():
    def f(a, out):
        some = a > 0
        return (
            *(a.sum(1, out=out), a.prod(0, keepdims=True), a.min(initial=-9), a.any(), some.all(1)),
            *(a.max(0, where=some, initial=0), a.mean(0, where=some), a.var(ddof=1), a.std(1)),
            *(np.amin(a, 0), np.amax(a), a.sum(dtype=np.float32), np.add.reduce(a), np.ptp(a, 0)),
            *(a.cumsum(), np.cumsum(some, 1), a.cumprod(0), np.cumprod(a[0])),
            *(np.maximum.accumulate(a, 1), np.average(a), np.average(a, 1, np.arange(5))),
            np.average(a, weights=a * a, keepdims=True),
        )

    check(f, sample("float64", 3, 5), np.zeros(3))


@pytest.mark.parametrize("a", [with_gaps(), sample("int8", 4, 6)], ids=["nan", "ties"])
def test_positions_of_extremes(a):
    def f(a):
        return (
            *(np.argmin(a), np.argmax(a, 0), a.argmin(1, keepdims=True), a.T.argmax()),
            *(np.nanargmin(a, 0), np.nanargmax(a), np.min(a, 1)),
        )

    check(f, a)


@pytest.mark.parametrize("a", [with_gaps("float32"), sample("int32", 4, 6)], ids=["nan", "int"])
def test_reductions_that_pass_over_nan(a):
    def f(a):
        functions = (np.nansum, np.nanprod, np.nanmean, np.nanmin, np.nanmax, np.nanvar, np.nanstd)
        return [g(a, 1) for g in functions], np.nanmean(a), np.nanmax(a), np.nancumsum(a, 0)

    check(f, a)


@pytest.mark.parametrize("a", [with_gaps("float32"), sample("int16", 3, 5)], ids=["nan", "int"])
def test_order_statistics(a):
    def f(a):
        return (
            *(np.median(a), np.median(a, 1), np.median(a[1:2], (0, 1), keepdims=True)),
            *(np.percentile(a[1], 30), np.percentile(a, [0, 62.5, 100], axis=1, keepdims=True)),
            np.quantile(a, 0.75, 1),
        )

    check(f, a)


def test_covariance():
    def f(a):
        return (
            *(
                np.cov(a),
                np.cov(a, rowvar=False, bias=True),
                np.cov(a[0]),
                np.cov(a[0], a[1], ddof=2),
            ),
            *(np.corrcoef(a), np.corrcoef(a[0], a[1])),
        )

    check(f, sample("float32", 3, 7))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_histogram(dtype):
    def f(a, w):
        return (
            *(np.histogram(a), np.histogram(a, 20, (-1, 1), weights=w), np.histogram(a[:1], 3)),
            np.histogram(a, [-2, 0, 0.5, 3], density=True),
        )

    on_edges = np.concatenate([sample(dtype, 50), (np.arange(-12, 13) / 10).astype(dtype)])
    check(f, on_edges, sample("float64", 75))


def test_empty_arrays():
    empty = np.zeros((0, 3))
    check(lambda a: (a.sum(0), a.prod(), a.mean(0), a.max(1), a.all(), a.cumsum(0)), empty)
    check(lambda a: a.max(0), empty, raises=ValueError)


def test_errors():
    check(lambda a: np.average(a, weights=a - a), sample("float64", 3), raises=ZeroDivisionError)
    check(lambda a: np.nanargmin(a, 1), with_gaps(), raises=ValueError)
    check(lambda a: np.percentile(a, 101), sample("float64", 3), raises=ValueError)
    refused(lambda a: np.percentile(a, 10, method="lower"), sample("float64", 3))


def test_histogram_in_two_dimensions():
    def f(x, y):
        return np.histogram2d(x, y, 4), np.histogram2d(
            x, y, ([-2, 0, 3], 3), [None, (0, 2)], weights=x
        )

    check(f, sample("float64", 60), sample("int32", 60, seed=1))


def test_reductions_of_segments():
    def f(a, starts):
        return np.add.reduceat(a[0], starts), np.maximum.reduceat(a, starts, axis=1)

    compiled = check(f, sample("int8", 2, 9), np.array([0, 3, 3, 1, 8]))
    check(f, sample("int8", 2, 9), np.array([0, 9]), compiled=compiled, raises=IndexError)
