"""Subscripts on both sides of an assignment, in every layout and with overlap."""

import numpy as np
import pytest

from tests.support import agree, normal

LAYOUTS = {
    "c": lambda: normal(4, 5, 6),
    "fortran": lambda: np.asfortranarray(normal(4, 5, 6)),
    "permuted": lambda: normal(5, 6, 4).transpose(2, 0, 1),
    "strided": lambda: normal(8, 7, 6)[::2, 1:-1, ::-1],
}


def reads(a, at, k):
    views = a[1], a[-1, ::-2], a[..., k], a[None, :, k:, None], a[k:-k, 9:], a[-99:99, k::-1], a[()]
    picked = a[at], a[:, at], a[at, :, at], a[1, :, at], a[at[:, None], at], a[..., [0, -1]]
    masked = a[a > 0], a[a[:, 0, 0] > 0], a[:, a[0] < 0], a[a[..., 0] > 0, k], a[at, 1, None]
    return views, picked, masked, a[1, -2, k], a[1][2][3], a[1, 2, 3, ...], a.ravel(), a.T[k]


def writes(a, at, k):
    a[1] = 0.5
    a[..., ::-2] += a[..., 1::2]
    a[k:, None, 1] = a[:-k, None, 2]
    a[at, :, at] = np.arange(5)
    a[:, at] *= 2
    a[a > 1] -= 3
    a[a < -1] = a[a < -1] ** 2
    a[:, a[0] > 0.5] = a[:, :1, 0]
    a[0, 0] = [1, 2, 3, 4, 5, 6]
    a[[0, 1]] = a[[1, 0]]
    a[2, :, :5] = a[2, :, :5].T
    a[3] -= a[3, 0]
    a[3, 1] /= a[3, 1, 1]


def masks(a, b):
    m = b > 0
    a[m] = np.sqrt(b[m]) + a[m] * 2
    a[~m] += b[~m] / 2
    b[m] = b[m] - b[m].mean()
    a[m] = a[::-1][m]
    a[0, m[1]] = b[2, m[1]]
    row, column = m[0], m[:, 0]
    a[1, row] = a[2, row] * b[-1, row]
    a[column, 2] -= a[column, 3]
    a[:, row] = b[:, row] + a[0, row]
    return a[m].sum()


def strided_scatter(v, step):
    places = np.arange(4) * step
    v[places] += 1
    v[np.arange(3) * step] = v[np.arange(3) * step] * 2


def slices(v, bounds):
    out = np.zeros((len(bounds), 3))
    for i, (start, stop) in enumerate(bounds):
        out[i] = len(v[start:stop]), v[start:stop:2].sum(), v[start:stop:-3].sum()
    return out


def stencil(dst, src):
    dst[1:-1] = src[2:] - src[:-2]
    for i in range(1, len(dst)):
        dst[i] += src[i - 1]


def writes_if_it_is_a_view(a):
    doubled, zeros = a * 2, np.zeros_like(a)
    doubled.ravel()[0] = zeros.reshape(-1)[1] = a.reshape(-1)[2] = 9
    return doubled, zeros


def pick(v, at):
    return v[at]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("function", [reads, writes])
def test_subscripts(function, layout):
    agree(function, lambda: (LAYOUTS[layout](), np.array([3, -1, 0, 2]), 2))


def test_whether_a_reshape_copies_follows_each_calls_layout():
    compiled = None
    for make in (
        lambda: (normal(8, 10)[::2, ::2],),
        lambda: (normal(10, 8)[::2, ::2].T,),
        lambda: (normal(5, 4).T,),
        lambda: (normal(4, 7)[:, :5],),
        lambda: (normal(5, 3)[:, :1],),
        lambda: (normal(4, 10)[:, ::2],),
        lambda: (normal(2, 7)[:1, :5],),
    ):
        compiled = agree(writes_if_it_is_a_view, make, compiled=compiled)


def test_masks_on_both_sides():
    compiled = agree(masks, lambda: (normal(6, 7), normal(6, 7, seed=1)))
    agree(masks, lambda: (normal(6, 7),) * 2, compiled=compiled)
    agree(masks, lambda: (normal(6, 7), normal(6, 1)), compiled=compiled, raises=IndexError)


def test_a_computed_index_may_repeat():
    compiled = agree(strided_scatter, lambda: (normal(9), 2))
    agree(strided_scatter, lambda: (normal(9), 0), compiled=compiled)


def test_slices_with_bounds_from_data():
    agree(slices, lambda: (normal(5), np.indices((15, 15)).reshape(2, -1).T - 7))


def test_arguments_that_overlap_in_each_way():
    compiled = None
    for dst, src in np.s_[:9, 9:], np.s_[1:10, :9], np.s_[:9, :9], np.s_[8::-1, :18:2]:
        make = lambda d=dst, s=src: ((base := normal(18))[d], base[s])  # noqa: E731
        compiled = agree(stencil, make, compiled=compiled)


@pytest.mark.parametrize("at", [5, -6, np.array([0, 5]), np.ones(4, bool), 1.0, (0, 0)], ids=str)
def test_a_bad_index(at):
    agree(pick, lambda: (normal(5), at), raises=IndexError)
