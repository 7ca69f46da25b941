import numpy as np
import pytest

from tests.frontend.functions.samples import check, sample


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128"])
def test_products(dtype):
    def f(a, m):
        v = m[0]
        return (
            *(np.matmul(a, m.T), np.dot(a, v), m.dot(m.T), np.inner(a, m)),
            *(np.vdot(m, m), np.outer(v, m), np.tensordot(a, m, ([1, 2], [0, 1])), np.vecdot(a, v)),
            *(np.kron(m, v), np.kron(m, m.T), np.cross(m[:, :3], v[1:]), np.cross(m, a[0], axis=0)),
        )

    check(f, sample(dtype, 2, 3, 4), sample(dtype, 3, 4, seed=1))


def test_einsum():
    def f(a, m, s):
        return (
            *(np.einsum("ii", s), np.einsum("ii->i", s), np.einsum("ji", m), np.einsum("ij->", m)),
            *(np.einsum("...ij,kj", a, m), np.einsum("b...,b...->...", a, a[:, :1])),
            *(np.einsum("i,j", m[0], s[0]), np.einsum("ij,ij->i", m, m[:, :1], optimize=True)),
            np.einsum("ii, ij, kj, bkl -> bl", s, m, m, a),
            np.einsum("bij,ij,ij->b", a, m, m > 0),
        )

    check(f, sample("float64", 2, 3, 4), sample("float32", 3, 4), sample("int8", 3, 3))


@pytest.mark.parametrize("subscripts", ["ij,ij", "ij,jk->ii", "i,ij", "ij,jk->z"])
def test_einsum_subscripts_that_do_not_fit_raise(subscripts):
    check(lambda s, m: np.einsum(s, m, m.T), subscripts, np.ones((2, 3)), raises=ValueError)


@pytest.mark.parametrize("dtype", ["int32", "complex64"])
def test_norms(dtype):
    def f(m):
        norm = np.linalg.norm
        return (
            *(norm(m), norm(m, axis=1, keepdims=True)),
            [norm(m, order, 0) for order in (0, 1, 2, 3, np.inf, -np.inf)],
            [norm(m, order) for order in ("fro", "nuc", 1, -1, 2, np.inf)],
        )

    check(f, sample(dtype, 3, 4))


def test_matrix_powers():
    check(lambda m: [np.linalg.matrix_power(m, n) for n in (0, 1, 5, -2)], sample("int64", 3, 3))
