import numpy as np
import pytest

from tests.frontend.functions.samples import check, sample


@pytest.mark.parametrize("n", [0, 1, 5])
def test_new_arrays(n):
    def f(x, n):
        scratch, other = np.empty((n, 2)), np.empty_like(x)
        scratch.fill(2)
        other[...] = 1
        return (
            *(scratch, other, np.zeros(n, int), np.ones((2, n), order="F"), np.full(n, 2.5)),
            *(np.zeros_like(x), np.ones_like(x, bool), np.full_like(x, 3.5), np.identity(n)),
            *(np.eye(n, 3, k=1), np.arange(n), np.arange(n, -2, -2), np.arange(0, n, 0.3)),
            *(np.linspace(0, 1, n), np.linspace(x[0, 0], 2, n, endpoint=False)),
            *(
                np.linspace(-3, 4, n, dtype=int),
                np.logspace(0, 2, n),
                np.geomspace(2, 50, n),
                np.tri(n, 3, -1),
            ),
        )

    check(f, sample("float32", 2, 3), n)


@pytest.mark.parametrize("order", "CF")
def test_copies_and_views(order):
    def f(x):
        return (
            *(np.array(x), np.asarray(x), np.asanyarray(x, np.float32), np.copy(x), x.copy()),
            *(np.ascontiguousarray(x), np.asfortranarray(x), np.array([[1, 2.5], x[0, :2]])),
        )

    check(f, np.asarray(sample("float64", 2, 3), order=order))


def test_grids():
    def f(x, n):
        y = np.arange(n)
        return (
            *(np.meshgrid(x, y), np.meshgrid(x, y, x, indexing="ij", sparse=True)),
            *(np.indices((2, n)), np.indices((n, 3), sparse=True), np.ix_(y, x > 0)),
            *(np.mgrid[:n, 1:4], np.mgrid[0:1:5j, -n:n:2], np.ogrid[:n, 0:1:0.25], np.mgrid[:n]),
            *(np.r_[0, x, 1.5], np.r_[1:n, 7], np.c_[x, x], np.linspace(1, n, 4, retstep=True)),
        )

    check(f, sample("float32", 4), 3)


@pytest.mark.parametrize("k", [-5, -1, 0, 2])
def test_diagonals_and_triangles(k):
    def f(a, k):
        m = a[0]
        square = m[:, :3].copy()
        np.fill_diagonal(square, 9)
        return (
            *(np.tril(a, k), np.triu(m, k), np.diag(m, k), np.diag(m[0], k), np.diagflat(m[:2], k)),
            *(np.diagonal(a, k, 1, 2), a.diagonal(), np.trace(m, k), a.trace(), square),
            *(np.tril_indices(3, k), np.triu_indices(3, k, 4), np.diag_indices(3)),
            *(np.tril_indices_from(m), np.triu_indices_from(m, k), np.diag_indices_from(square)),
        )

    check(f, sample("int16", 2, 3, 4), k)


def test_a_negative_count_raises():
    check(lambda n: np.linspace(0, 1, n), -1, raises=ValueError)
    check(lambda n: np.zeros(n), -1, raises=ValueError)
