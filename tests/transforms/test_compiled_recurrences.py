"""Factorisations, recurrences and uneven rows, compiled under their steps, agree with NumPy."""

import copy

import numpy as np
import pytest

from tests.support import assert_same
from tuner import pipeline
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Kernel
from tuner.transforms.recipe import adapt
from tuner.transforms.steps import Blas, Blocks, Fuse, Parallelise, Skew, Vectorise

REST = (Blas(), Fuse(), Parallelise("free"), Vectorise("unit", 2))


def lu_by_dots(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]


def lu_by_outer_products(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def cholesky_by_columns(a):
    for k in range(len(a)):
        a[k, k] = np.sqrt(a[k, k])
        a[k + 1 :, k] /= a[k, k]
        for j in range(k + 1, len(a)):
            a[j:, j] -= a[j:, k] * a[j, k]


def back_substitution(u, b):
    for i in range(len(u) - 1, -1, -1):
        b[i] = (b[i] - u[i, i + 1 :] @ b[i + 1 :]) / u[i, i]


def gram_schmidt(a):
    for k in range(a.shape[1]):
        a[:, k] /= np.sqrt(a[:, k] @ a[:, k])
        for j in range(k + 1, a.shape[1]):
            a[:, j] -= (a[:, k] @ a[:, j]) * a[:, k]


def shortest_paths(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k, None] + d[k] - 1)


def relax(u):
    for i in range(1, len(u) - 1):
        u[i, 1:-1] += u[i - 1, 2:] + u[i + 1, :-2] + u[i, 2:]
        for j in range(1, u.shape[1] - 1):
            u[i, j] = (u[i, j] + u[i, j - 1]) / 5


def best_cell(h):
    best, at = 0.0, (0, 0)
    for i in range(1, len(h)):
        gap = 0.0
        for j in range(1, h.shape[1]):
            gap = max(gap - 1, h[i, j - 1] - 3)
            h[i, j] = min(40.0, max(gap, h[i - 1, j - 1] + np.floor(4 * h[i, j]) - 1))
            if h[i, j] > best:
                best, at = h[i, j], (i, j)
    h[0, 0], h[0, 1], h[0, 2] = best, at[0], at[1]


def row_sums(a):
    for i in range(len(a)):
        a[i, i] = a[i, :i].sum()


def dominant(n):
    return np.random.default_rng(n).random((n, n)) + n * np.eye(n)


@pytest.mark.parametrize(
    ("function", "recipe"),
    [
        (lu_by_dots, (Blocks(16), *REST)),
        (lu_by_outer_products, (Blocks(16), *REST)),
        (cholesky_by_columns, (Blocks(16), *REST)),
        (back_substitution, (Blocks(16), *REST)),
        (gram_schmidt, REST[2:]),
        (shortest_paths, REST[2:]),
        (relax, (Skew(4), REST[-1])),
        (relax, (Skew(3, 40), REST[-1])),
        (best_cell, (Skew(2, 40),)),
        (row_sums, (Parallelise("outer", "balanced"), REST[-1])),
    ],
)
def test_agrees_with_numpy(function, recipe):
    def arguments(n):
        return (dominant(n), dominant(n + 5)[:n].copy())[: function.__code__.co_argcount]

    prepared = pipeline.prepare(function, arguments(40))
    adapted = [adapt(recipe, subgraph, host.machine()) for subgraph in prepared.subgraphs]
    assert any(recipe[0] in accepted for accepted, _ in adapted)
    source = pipeline.emit(prepared, [body for _, body in adapted])
    kernel = Kernel(toolchain.build(source), prepared.interface)
    for n in (3, 16, 17, 67, 150):
        ours = arguments(n)
        theirs = copy.deepcopy(ours)
        kernel(ours)
        function(*theirs)
        assert_same(ours, theirs, rtol=1e-9)
