"""The programs' arguments with about ten times the data, made from the ordinary ones.

Numbers of steps stay as they are. Work grows faster than data in three programs: by 32 times in
`minplus_routes`, 18 in `mp2_energy` and 100 in `lj_forces`. In `affine_gap_align` it is the
table that grows tenfold.
"""

from __future__ import annotations

from typing import Any

import numpy as np

TOO_SLOW_FOR_PYTHON = (
    *("affine_gap_align", "bilateral_denoise", "cloud_in_cell"),
    *("ldl_skyline", "lj_forces", "pagerank_csr"),
)
"""Scalar loops that would take minutes. Serial Numba gives their expected result."""

# For each argument that is repeated, by position: how many times along each axis.
_REPEATS = {
    "adi_diffusion": {0: (5, 2), 1: (5, 2)},
    "affine_gap_align": {0: 5, 1: 2},
    "bilateral_denoise": {0: (5, 2)},
    "causal_attention": {0: (10, 1, 1)},
    "cgls_ridge": {0: (10, 1), 1: 10},
    "corner_response": {0: (5, 2, 1)},
    "gray_scott": {0: (5, 2, 1), 1: (5, 2, 1)},
    "kmeans_step": {0: (10, 1)},
    "layered_wave1d": dict.fromkeys(range(4), 10),
    "lbm_cylinder": {0: (1, 5, 2), 1: (5, 2)},
    "local_kriging": {2: (10, 1), 3: (10, 1)},
    "option_greeks": dict.fromkeys(range(5), 10),
    "redblack_helmholtz": {0: (5, 2)},
    "split_step_condensate": {0: (5, 2), 1: (5, 2)},
}


def enlarge(name: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    if name in _REBUILT:
        return _REBUILT[name](np.random.default_rng(0), *arguments)
    repeats = _REPEATS[name]
    return tuple(np.tile(a, repeats[k]) if k in repeats else a for k, a in enumerate(arguments))


def _cloud_in_cell(random, x, y, z, mass, ngrid, box):
    places = (np.tile(v, 10) + random.standard_normal(10 * len(v)) for v in (x, y, z))
    return *places, np.tile(mass, 10), round(ngrid * 10 ** (1 / 3)), box


def _ldl_skyline(random, A, first, b):
    """The band widens with the matrix."""
    n = round(len(b) * 10**0.5)
    A = np.zeros((n, n))
    first = np.maximum(np.arange(n) - random.integers(126, 348, n), 0)
    for i in range(n):
        A[i, first[i] : i] = A[first[i] : i, i] = random.uniform(-1, 1, i - first[i])
    np.fill_diagonal(A, np.abs(A).sum(axis=1) + 1)
    return A, first, random.standard_normal(n)


def _lj_forces(random, pos, box, rcut):
    side = round((10 * len(pos)) ** (1 / 3))
    spacing = box / round(len(pos) ** (1 / 3))
    sites = np.ascontiguousarray(np.indices((side,) * 3).reshape(3, -1).T) * spacing
    return sites + random.uniform(-0.08, 0.08, sites.shape), side * spacing, rcut


def _minplus_routes(random, cost, doublings):
    n = round(len(cost) * 10**0.5)
    return random.choice(cost.ravel(), (n, n)), doublings


def _mp2_energy(random, eri, C, eps, nocc):
    n, nocc = round(len(C) * 10**0.25), round(nocc * 10**0.25)
    B = 0.05 * random.standard_normal((12, n, n))
    B = (B + B.transpose(0, 2, 1)).reshape(12, n * n)
    C = np.ascontiguousarray(np.linalg.qr(random.standard_normal((n, n)))[0])
    eps = np.concatenate([np.linspace(-3.0, -0.4, nocc), np.linspace(0.2, 4.0, n - nocc)])
    return (B.T @ B).reshape(n, n, n, n), C, eps, nocc


def _pagerank_csr(random, indptr, sources, outdeg, damping, tol):
    n = 10 * len(outdeg)
    indptr = np.append(0, np.cumsum(np.tile(np.diff(indptr), 10)))
    sources = (0.95 * n * random.random(indptr[-1]) ** 1.5).astype(sources.dtype)
    return indptr, sources, np.bincount(sources, minlength=n), damping, tol


_REBUILT = {
    "cloud_in_cell": _cloud_in_cell,
    "ldl_skyline": _ldl_skyline,
    "lj_forces": _lj_forces,
    "minplus_routes": _minplus_routes,
    "mp2_energy": _mp2_energy,
    "pagerank_csr": _pagerank_csr,
}
