"""Rows of unequal length: compressed, padded, and listed entry by entry."""

from typing import Literal

import numpy as np


def row_starts(rng, n, mean, kind):
    """Skewed rows shorten steadily, so that the first ones hold most of the entries."""
    if kind == "skewed":
        share = np.exp(-10 * np.arange(n) / n)
        lengths = 2 + ((mean - 2) * n * share / share.sum()).astype(np.int64)
    else:
        lengths = rng.integers(mean - mean // 4, mean + mean // 4 + 1, n)
    return np.concatenate([[0], np.cumsum(lengths)])


def ray_transmission(starts, voxels, chords, density, spectrum, absorption):
    """The share of a beam of several energies that passes along each ray through a volume."""
    depth = np.empty(len(starts) - 1)
    for ray in range(len(depth)):
        lo, hi = starts[ray], starts[ray + 1]
        depth[ray] = chords[lo:hi] @ density[voxels[lo:hi]]
    return np.exp(-depth[:, None] * absorption) @ spectrum


def example_ray_transmission(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3001)
    starts = row_starts(rng, round(10_000 * scale), 250, variant)
    cells, count = round(60_000 * scale), starts[-1]
    voxels = rng.integers(0, cells, count, dtype=np.int32)
    return (
        starts,
        voxels,
        0.004 * rng.random(count),
        rng.random(cells),
        rng.random(8),
        rng.random(8),
    )


def weigh_terms(starts, terms, counts, rarity):
    """Turn each document's word counts into TF-IDF weights of unit length, in place."""
    for d in range(len(starts) - 1):
        row = counts[starts[d] : starts[d + 1]]
        row[:] = (1 + np.log(row)) * rarity[terms[starts[d] : starts[d + 1]]]
        row /= np.sqrt(np.sum(row * row))


def example_weigh_terms(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3002)
    starts = row_starts(rng, round(20_000 * scale), 90, variant)
    terms = rng.integers(0, 4000, starts[-1], dtype=np.int32)
    counts = rng.integers(1, 9, starts[-1]).astype(np.float32)
    return starts, terms, counts, 1 + rng.random(4000, dtype=np.float32)


def strong_couplings(starts, entries, share):
    """Mark the entries that algebraic multigrid coarsens along, and lump the rest by rows."""
    strong, lumped = np.zeros(len(entries), np.bool_), np.zeros(len(starts) - 1)
    for i in range(len(lumped)):
        largest = 0.0
        for p in range(starts[i], starts[i + 1]):
            largest = max(largest, abs(entries[p]))
        for p in range(starts[i], starts[i + 1]):
            if abs(entries[p]) >= share * largest:
                strong[p] = True
            else:
                lumped[i] += entries[p]
    return strong, lumped


def example_strong_couplings(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3003)
    starts = row_starts(rng, round(30_000 * scale), 27, variant)
    return starts, -rng.random(starts[-1]), 0.25


def cluster_gyration(starts, positions, masses):
    """The centre and the radius of gyration of each molecule."""
    n = len(starts) - 1
    centres, radii = np.empty((n, 3)), np.empty(n)
    for k in range(n):
        x, m = positions[starts[k] : starts[k + 1]], masses[starts[k] : starts[k + 1]]
        centres[k] = m @ x / m.sum()
        radii[k] = np.sqrt(np.sum(m[:, None] * (x - centres[k]) ** 2) / m.sum())
    return centres, radii


def example_cluster_gyration(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3004)
    starts = row_starts(rng, round(12_000 * scale), 80, variant)
    return starts, rng.random((starts[-1], 3)), 1 + rng.random(starts[-1])


def taste_equations(starts, items, ratings, factors):
    """Each user's normal equations in alternating least squares."""
    n, rank = len(starts) - 1, factors.shape[1]
    grams, sides = np.empty((n, rank, rank)), np.empty((n, rank))
    for u in range(n):
        seen = factors[items[starts[u] : starts[u + 1]]]
        grams[u] = seen.T @ seen
        sides[u] = ratings[starts[u] : starts[u + 1]] @ seen
    return grams, sides


def example_taste_equations(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3005)
    starts = row_starts(rng, round(2000 * scale), 60, variant)
    items = rng.integers(0, 500, starts[-1])
    return starts, items, 1 + 4 * rng.random(starts[-1]), rng.random((500, 16))


def episode_returns(starts, rewards, values, discount):
    """The discounted return from each step of each episode, and its squared error by episode."""
    returns, errors = np.empty_like(rewards), np.empty(len(starts) - 1)
    for e in range(len(errors)):
        lo, hi = starts[e], starts[e + 1]
        ahead = 0.0
        for t in range(hi - 1, lo - 1, -1):
            ahead = rewards[t] + discount * ahead
            returns[t] = ahead
        errors[e] = np.mean((returns[lo:hi] - values[lo:hi]) ** 2)
    return returns, errors


def example_episode_returns(scale=1.0, variant: Literal["even", "skewed"] = "even"):
    rng = np.random.default_rng(3006)
    starts = row_starts(rng, round(5000 * scale), 300, variant)
    return starts, rng.random(starts[-1]), rng.random(starts[-1]), 0.97


def ell_richardson(columns, entries, b, x, rounds):
    """Richardson steps with a matrix in ELL format, one slot of every row at a time."""
    for _ in range(rounds):
        residual = b.copy()
        for slot in range(columns.shape[1]):
            residual -= entries[:, slot] * x[columns[:, slot]]
        x += 0.1 * residual


def example_ell_richardson(scale=1.0, variant: Literal["C", "F"] = "C"):
    rng = np.random.default_rng(3007)
    n = round(120_000 * scale)
    columns = (np.arange(n)[:, None] + rng.integers(-300, 300, (n, 9))) % n
    entries = np.asarray(0.1 * rng.random((n, 9)), order=variant)
    return (
        np.asarray(columns, np.int32, order=variant),
        entries,
        2 + rng.random(n),
        rng.random(n),
        4,
    )


def coo_mode_product(i, j, k, entries, second, third, size):
    """A three-way tensor in COO format times the Khatri-Rao product of two factors."""
    first = np.zeros((size, second.shape[1]), second.dtype)
    np.add.at(first, i, entries[:, None] * second[j] * third[k])
    return first / (1 + first.sum(axis=0))


def example_coo_mode_product(scale=1.0):
    rng = np.random.default_rng(3008)
    n, size = round(200_000 * scale), round(4000 * scale)
    i, j, k = (rng.integers(0, size, n) for _ in range(3))
    second, third = (rng.random((size, 24), dtype=np.float32) for _ in range(2))
    return np.sort(i), j, k, rng.random(n, dtype=np.float32), second, third, size


def neighbour_density(counts, neighbours, positions, reach):
    """Smoothed-particle density from padded neighbour lists, and the pressure that follows."""
    density = np.empty(len(counts))
    for i in range(len(counts)):
        gaps = positions[neighbours[i, : counts[i]]] - positions[i]
        inside = np.maximum(reach**2 - np.sum(gaps**2, axis=1), 0.0)
        density[i] = 1 + np.sum(inside**3)
    return density, density**7 / 7


def example_neighbour_density(scale=1.0):
    rng = np.random.default_rng(3009)
    n = round(25_000 * scale)
    neighbours = rng.integers(0, n, (n, 64), dtype=np.int32)
    return rng.integers(20, 65, n), neighbours, rng.random((n, 3)), 0.8
