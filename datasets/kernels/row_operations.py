"""Eliminations, substitutions, rotations and structured products, by rows and columns."""

import numpy as np


def phasors(rng, *shape):
    """Complex numbers near one, whose sums do not cancel."""
    return rng.uniform(0.5, 1.5, shape) + 1j * rng.uniform(0.1, 0.4, shape)


def simplex_exchange_pivots(table, pivots):
    """Pivot a wide tableau on its leading diagonal entries."""
    for k in range(pivots):
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row


def example_simplex_exchange_pivots(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(300 * scale**0.5)
    return rng.uniform(0.5, 1.5, (n, 4 * n)) + 4 * n * np.eye(n, 4 * n), 10


def banded_panel_substitution(band, b):
    """Solve a unit lower banded system for a panel of load cases."""
    width = band.shape[1]
    for i in range(width, b.shape[0]):
        b[i] -= band[i] @ b[i - width : i]


def example_banded_panel_substitution(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(12000 * scale)
    return -rng.uniform(0.5, 1.5, (n, 12)) / 24, rng.uniform(0.5, 1.5, (n, 48))


def symmetric_band_apply(band, x):
    """A symmetric matrix stored by diagonals, times a vector."""
    y = band[0] * x
    for d in range(1, band.shape[0]):
        y[d:] += band[d, :-d] * x[:-d]
        y[:-d] += band[d, :-d] * x[d:]
    return y


def example_symmetric_band_apply(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(200000 * scale)
    return rng.uniform(0.5, 1.5, (9, n)), rng.uniform(0.5, 1.5, n)


def packed_symmetric_apply(packed, x):
    """A symmetric matrix in packed lower storage, times a vector."""
    y = np.zeros_like(x)
    for i in range(x.shape[0]):
        start = i * (i + 1) // 2
        y[i] += packed[start : start + i + 1] @ x[: i + 1]
        y[:i] += x[i] * packed[start : start + i]
    return y


def example_packed_symmetric_apply(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(2400 * scale**0.5)
    return rng.uniform(0.5, 1.5, n * (n + 1) // 2), rng.uniform(0.5, 1.5, n)


def givens_column_chase(q, c, s):
    """Accumulate a sweep of plane rotations into adjacent columns."""
    for j in range(q.shape[1] - 1):
        left = q[:, j].copy()
        q[:, j] = c[j] * left + s[j] * q[:, j + 1]
        q[:, j + 1] = c[j] * q[:, j + 1] - s[j] * left


def example_givens_column_chase(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(1200 * scale**0.5)
    angle = rng.uniform(0.5, 1.5, n) / 10
    return rng.uniform(0.5, 1.5, (n, n)), np.cos(angle), np.sin(angle)


def absorb_observation_rows(r, rows):
    """Rotate new observations into a square-root information matrix."""
    for m in range(rows.shape[0]):
        for k in range(r.shape[0]):
            h = np.sqrt(r[k, k] ** 2 + rows[m, k] ** 2)
            c, s = r[k, k] / h, rows[m, k] / h
            old = r[k, k:].copy()
            r[k, k:] = c * old + s * rows[m, k:]
            rows[m, k + 1 :] = c * rows[m, k + 1 :] - s * old[1:]


def example_absorb_observation_rows(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(700 * scale**0.5)
    return np.triu(rng.uniform(0.5, 1.5, (n, n))) + n * np.eye(n), rng.uniform(0.5, 1.5, (12, n))


def reflect_both_sides(a, v):
    """The similarity transform of a general matrix by one reflection."""
    beta = 2 / (v @ v)
    a -= beta * np.outer(v, v @ a)
    a -= beta * np.outer(a @ v, v)


def example_reflect_both_sides(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(1300 * scale**0.5)
    return np.asfortranarray(rng.uniform(0.5, 1.5, (n, n))), rng.uniform(0.5, 1.5, n)


def hessenberg_hyman_vectors(h, shifts):
    """Hyman's recurrence on a Hessenberg matrix, for many shifts at once."""
    n = h.shape[0]
    x = np.ones((n, shifts.shape[0]))
    for i in range(n - 1, 0, -1):
        x[i - 1] = (shifts * x[i] - h[i, i:] @ x[i:]) / h[i, i - 1]
    return x


def example_hessenberg_hyman_vectors(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(400 * scale ** (1 / 3))
    return np.eye(n, k=-1) - np.triu(rng.uniform(0.5, 1.5, (n, n))) / n**2, 1 + rng.uniform(
        0.5, 1.5, n
    ) / n


def cellwise_back_substitution(u, b):
    """Solve a small upper triangular system in each cell, with cells first."""
    for i in range(u.shape[1] - 1, -1, -1):
        b[:, i] /= u[:, i, i]
        b[:, :i] -= u[:, :i, i] * b[:, i, None]


def example_cellwise_back_substitution(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(30000 * scale)
    return rng.uniform(0.5, 1.5, (n, 8, 8)) + 16 * np.eye(8), rng.uniform(0.5, 1.5, (n, 8))


def species_jacobian_reduction(a):
    """Reduce an augmented system at each grid point to a triangle, with points last."""
    for k in range(a.shape[0] - 1):
        for i in range(k + 1, a.shape[0]):
            factor = a[i, k] / a[k, k]
            a[i, k + 1 :] -= factor * a[k, k + 1 :]


def example_species_jacobian_reduction(scale=1.0):
    rng = np.random.default_rng(0)
    return (rng.uniform(0.5, 1.5, (6, 7, round(45000 * scale))) + 12 * np.eye(6, 7)[:, :, None],)


def newton_divided_table(x, y):
    """Divided differences of many curves, in place."""
    for k in range(1, x.shape[0]):
        y[:, k:] = (y[:, k:] - y[:, k - 1 : -1]) / (x[k:] - x[:-k])


def example_newton_divided_table(scale=1.0):
    rng = np.random.default_rng(0)
    return np.arange(10.0), rng.uniform(0.5, 1.5, (round(70000 * scale), 10)) * (-1.0) ** np.arange(
        10
    )


def pedigree_relationships(sire, dam):
    """Additive genetic relationships, by the tabular method."""
    n = sire.shape[0]
    a = np.eye(n)
    for i in range(2, n):
        a[i, :i] = 0.5 * (a[sire[i], :i] + a[dam[i], :i])
        a[:i, i] = a[i, :i]
        a[i, i] = 1 + 0.5 * a[sire[i], dam[i]]
    return a


def example_pedigree_relationships(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(1200 * scale**0.5)
    older = np.maximum(np.arange(n), 1)
    return rng.integers(older), rng.integers(older)


def hermitian_fading_update(r, snapshots):
    """Fold array snapshots into the upper half of a Hermitian matrix, with forgetting."""
    for t in range(snapshots.shape[0]):
        for i in range(r.shape[0]):
            r[i, i:] = 0.95 * r[i, i:] + snapshots[t, i] * snapshots[t, i:].conj()


def example_hermitian_fading_update(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(500 * scale**0.5)
    return phasors(rng, n, n), phasors(rng, 20, n)


def block_bidiagonal_march(coupling, inverse, b):
    """Forward substitution through a long chain of small dense blocks."""
    for k in range(1, b.shape[0]):
        b[k] = inverse[k] @ (b[k] + coupling[k] @ b[k - 1])


def example_block_bidiagonal_march(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(10000 * scale)
    return (
        rng.uniform(0.5, 1.5, (n, 10, 10)) / 15,
        rng.uniform(0.5, 1.5, (n, 10, 10)) / 10,
        rng.uniform(0.5, 1.5, (n, 10)),
    )
