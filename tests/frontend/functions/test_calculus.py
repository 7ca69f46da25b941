import numpy as np
import pytest

from tests.frontend.functions.samples import check, sample


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_differences_and_integrals(dtype):
    def f(a, x):
        return (
            *(np.diff(a), np.diff(a, 2, axis=0), np.diff(a > 0), np.diff(a, prepend=0, append=a)),
            *(np.gradient(a), np.gradient(a, 0.5, x), np.gradient(a[0], x[1], edge_order=2)),
            *(np.gradient(a[:2], axis=0), np.trapezoid(a), np.trapezoid(a.T, x, axis=0)),
            *(np.trapezoid(a[0], dx=0.1), np.polyval([1, -2, 3], a), np.polyval(x, 0.5)),
        )

    check(f, sample(dtype, 3, 5), np.array([0, 0.5, 2, 2.25, 4]))


@pytest.mark.parametrize(("n", "m"), [(7, 4), (4, 7), (3, 6), (1, 1)])
def test_convolutions(n, m):
    def f(x, y):
        modes = ("full", "same", "valid")
        return [(np.convolve(x, y, mode), np.correlate(x, y, mode)) for mode in modes]

    check(f, sample("int32", n), sample("complex128", m))


@pytest.mark.parametrize("n", [0, 1, 6])
def test_windows_phases_and_powers(n):
    def f(x, n):
        windows = np.hanning(n), np.hamming(n), np.blackman(n)
        return windows, np.unwrap(x), np.vander(x), np.vander(x, 3, increasing=True)

    check(f, sample("float32", n), n)


def test_too_few_samples_raise():
    check(lambda a: np.gradient(a), np.ones(1), raises=ValueError)
    check(lambda a: np.convolve(a, [1, 2]), np.ones(0), raises=ValueError)


def test_polyfit():
    check(lambda x, y: np.polyfit(x, y, 2), np.arange(7), sample("float32", 7))
