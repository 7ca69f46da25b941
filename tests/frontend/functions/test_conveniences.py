"""Iterators, eigenvalues, and the functions that stand for a short loop."""

import functools
import heapq
import itertools
import math
import operator

import numpy as np
import pytest

from tests.support import agree, normal


def iterators(a, x):
    pairs = [(i, j) for i, j in itertools.combinations(range(len(x)), 2) if x[i] < x[j]]
    triples = list(itertools.combinations(range(len(x)), 3))
    orders = list(itertools.permutations(range(len(x)), 2))
    steps = [q - p for p, q in itertools.pairwise(itertools.accumulate(map(abs, x)))]
    first = next((k for k in itertools.count(2) if x[k] < 0), -1)
    kept = list(itertools.chain(filter(lambda v: v > 0, x), a[0]))
    orders += itertools.combinations_with_replacement(range(len(x)), 2)
    return pairs, triples, orders, steps, first, kept, pow(len(x), 99, 1009)


def heaps(a, x):
    heap = a.ravel().tolist()
    heapq.heapify(heap)
    heapq.heapreplace(heap, heapq.nsmallest(4, heap)[-1])
    return [heapq.heappushpop(heap, float(v)) for v in x], heap, heapq.nlargest(3, heap)


def exact_sums(a, x):
    ties = math.fsum([1e16, 1.0, 1e-16]), math.fsum([1e100, 1.0, -1e100]), math.fsum([])
    return ties, math.fsum(v * 10.0**k for k, v in enumerate(a.flat))


def arranging(a, x):
    a.flat[:: len(a) + 1] += 1.0
    a.T.flat[-2] = a.flat[7]
    whole = np.block([[a, a.T], [np.zeros_like(a), a]])
    grid = np.fromfunction(lambda i, j: i - 2 * j, a.shape)
    bent = np.piecewise(x, [x < 0, x > 1], [lambda v: -v, 1.0, np.sin])
    picked = np.extract(a > 0, a), np.compress(a[0] > 0, a, 1), np.ediff1d(a), np.bartlett(len(x))
    picked += np.broadcast_arrays(a, a[0])[1] + 0, np.trim_zeros(np.astype(x, int)), np.isreal(x)
    return whole, grid, bent, picked, np.fromiter((v * v for v in x), float), np.fix(3 * x)


def polynomials(a, x):
    sums = np.polyadd(x, a[0]), np.polysub(a[0], x)
    return (
        np.polyder(x, 2),
        np.polyint(x),
        np.polyfit(x, x**3, 2, w=x + 9),
        sums,
        np.polymul(x, a[0]),
        np.roots(x),
    )


def lanes(a, x):
    holed = np.where(a > 0.6, np.nan, a)
    holed[0] = np.nan
    ranks = np.nanmedian(holed, 1), np.nanpercentile(holed, [10, 60], 0), np.nanquantile(holed, 0.3)
    return np.apply_along_axis(lambda v: v[:2] / v.max(), 0, a), ranks


def padding(a, x):
    ramp = np.pad(a, (2, 3), "linear_ramp", end_values=(1, -2))
    odd = np.pad(x, 3, "reflect", reflect_type="odd"), np.pad(x, 2, "symmetric", reflect_type="odd")
    return ramp, odd, np.pad(a, 2, "mean"), np.pad(a, 1, "maximum"), np.pad(x, 2, "median")


def spectra(a, x):
    values, vectors = np.linalg.eig(a)
    top = np.argmax(values.real)
    real = np.sort(np.linalg.eigvals(a + a.T)) * 2
    measures = np.linalg.cond(a), np.linalg.matrix_rank(a), np.linalg.multi_dot([a, a, a[0]])
    measures += np.linalg.svdvals(a), np.linalg.lstsq(a, a[0], rcond=0.3)[0]
    return values, np.abs(vectors[:, top]), real, np.linalg.eigvals(a @ a.T), measures


def series(a, x):
    rules = np.polynomial.legendre.leggauss(len(x)), np.polynomial.hermite.hermgauss(3)
    values = np.polynomial.polynomial.polyval(a, x), np.poly1d(x[x < 1])(a)
    slopes = np.gradient(x, np.cumsum(x * x), edge_order=2), np.linspace(a[0], a[1], 4)
    return rules, np.polynomial.laguerre.laggauss(2), values, slopes, np.spacing(x)


def sections(a, x):
    values = a.ravel()
    runs = np.split(values, np.flatnonzero(np.diff(values > 0)) + 1)
    for run in runs[1:]:
        run[0] = len(run)
    parts = np.array_split(values, int(x[0] ** 2) + 2)
    places, found = zip(*[(k, v) for k, v in enumerate(values) if v > 0], strict=True)
    ends = [tuple(sorted((k, 9 - k))) for k in places]
    return [part.sum() for part in parts], runs[-1], np.array(found), ends, len(runs).bit_length()


def picking(a, x):
    np.putmask(a, a > 1, -a)
    np.put(x, [0, -2], 5)
    rows = np.unique((a[:, :2] > 0) * 1, return_inverse=True, return_counts=True, axis=0)
    return np.choose(x > 0, [x, 2.0]), rows


def functional(a, x):
    ranked = sorted(enumerate(x), key=operator.itemgetter(1))
    folds = operator.add, operator.sub, operator.mul, operator.truediv
    totals = [functools.reduce(fold, x) for fold in folds]
    names = {f"p{q:.1f}": max(range(len(x)), key=x.__getitem__) for q in (0.5, 5)}
    return ranked, totals, functools.reduce(operator.xor, range(len(x)), 9), names


def short_sorts(a, x):
    out = []
    for k in range(len(x)):
        window = np.round(np.concatenate((a.ravel(),) * 5)[: 4 + 18 * k], k)
        window[k] = np.nan if k == 2 else window[k]
        out.append(np.sort(window)[k] + np.argsort(window)[1] + window.argsort(kind="stable")[2])
    return out


@pytest.mark.parametrize(
    "function",
    [
        series,
        sections,
        picking,
        functional,
        iterators,
        heaps,
        exact_sums,
        arranging,
        polynomials,
        lanes,
        padding,
        spectra,
        short_sorts,
    ],
)
def test_agrees(function):
    agree(function, lambda: (normal(5, 5), normal(7, seed=3)), exact=function is exact_sums)
