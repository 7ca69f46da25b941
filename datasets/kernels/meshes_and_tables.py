"""Gathers and scatters on meshes and graphs, histograms, and look-ups in tables."""

import numpy as np


def pipe_network(tails, heads, conductance, pressure, steps):
    """Relax the pressures of a network by the flows along its edges."""
    n = len(pressure)
    for _ in range(steps):
        flow = conductance * (pressure[tails] - pressure[heads])
        pressure += np.bincount(heads, flow, n) - np.bincount(tails, flow, n)


def example_pipe_network(scale=1.0):
    rng = np.random.default_rng(3010)
    n = round(80_000 * scale)
    tails = np.repeat(np.arange(n), 3)
    heads = (tails + rng.integers(1, 100, 3 * n)) % n
    return tails, heads, 0.02 * rng.random(3 * n), 1 + rng.random(n), 5


def lumped_areas(points, triangles):
    """Give each vertex of a plane mesh a third of the area of the triangles around it."""
    a = points[triangles[:, 1]] - points[triangles[:, 0]]
    b = points[triangles[:, 2]] - points[triangles[:, 0]]
    area = 0.5 * np.abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])
    shares = np.zeros(len(points))
    for corner in range(3):
        np.add.at(shares, triangles[:, corner], area / 3)
    return shares


def example_lumped_areas(scale=1.0):
    rng = np.random.default_rng(3011)
    n = round(250_000 * scale)
    return rng.random((n, 2)), (np.arange(2 * n)[:, None] // 2 + np.array([0, 1, 40])) % n


def umbrella_smoothing(vertices, rings):
    """One shrinking and one inflating pass of Taubin's smoothing, six neighbours a vertex."""
    shrunk = vertices + 0.5 * (vertices[rings].mean(axis=1) - vertices)
    return shrunk - 0.53 * (shrunk[rings].mean(axis=1) - shrunk)


def example_umbrella_smoothing(scale=1.0):
    rng = np.random.default_rng(3012)
    n = round(200_000 * scale)
    rings = (np.arange(n)[:, None] + np.array([-121, -120, -1, 1, 120, 121])) % n
    return 4 + rng.random((n, 3), dtype=np.float32), rings.astype(np.int32)


def spread_labels(tails, heads, labels, rounds):
    """Rounds of hooking and pointer jumping towards the components of a graph."""
    for _ in range(rounds):
        lowest = labels.copy()
        np.minimum.at(lowest, heads, labels[tails])
        labels[:] = lowest[lowest]


def example_spread_labels(scale=1.0):
    rng = np.random.default_rng(3013)
    n = round(150_000 * scale)
    return rng.integers(0, n, 3 * n), rng.integers(0, n, 3 * n), np.arange(n), 4


def joint_levels(fixed, moving, joint):
    """Add two images to their joint histogram, and return the information in each bin."""
    np.add.at(joint, (fixed // 8, moving // 8), 1.0)
    shares = joint / (fixed.size + joint.size)
    return -np.log(shares)


def example_joint_levels(scale=1.0):
    rng = np.random.default_rng(3014)
    n = round(1600 * scale**0.5)
    fixed = rng.integers(0, 200, (n, n), dtype=np.uint8)
    return fixed, fixed + rng.integers(0, 50, (n, n), dtype=np.uint8), np.ones((32, 32))


def equalise_frames(frames):
    """Flatten the histogram of each frame of a film through its own look-up table."""
    out = np.empty_like(frames)
    for f in range(len(frames)):
        below = np.cumsum(np.bincount(frames[f].ravel(), minlength=256))
        table = (255 * below // below[-1]).astype(np.uint8)
        out[f] = table[frames[f]]
    return out


def example_equalise_frames(scale=1.0):
    rng = np.random.default_rng(3015)
    n = round(360 * scale**0.5)
    return (rng.integers(20, 180, (32, n, n), dtype=np.uint8),)


def opacity_lookup(table, temperature, density):
    """Interpolate a table bilinearly in each cell, and sum the optical depth of each column."""
    depth = np.zeros(density.shape[1])
    for k in range(len(density)):
        i, j = temperature[k].astype(np.int64), density[k].astype(np.int64)
        s, t = temperature[k] - i, density[k] - j
        cool = (1 - t) * table[i, j] + t * table[i, j + 1]
        warm = (1 - t) * table[i + 1, j] + t * table[i + 1, j + 1]
        depth += ((1 - s) * cool + s * warm) * density[k]
    return depth


def example_opacity_lookup(scale=1.0):
    rng = np.random.default_rng(3016)
    shape = 60, round(16_000 * scale)
    return rng.random((64, 64)), 62 * rng.random(shape), 62 * rng.random(shape)


def quantised_distances(codes, books, query):
    """Distances from a query to product-quantised vectors, by one table for each subspace."""
    tables = np.sum((books - query[:, None, :]) ** 2, axis=2)
    distances = np.zeros(len(codes), np.float32)
    for part in range(codes.shape[1]):
        distances += tables[part][codes[:, part]]
    return distances


def example_quantised_distances(scale=1.0):
    rng = np.random.default_rng(3017)
    codes = rng.integers(0, 256, (round(400_000 * scale), 16), dtype=np.uint8)
    return codes, rng.random((16, 256, 4), dtype=np.float32), rng.random((16, 4), dtype=np.float32)


def split_statistics(binned, gradients, curvatures):
    """The gain of the left side of every split of every feature, for a boosted tree."""
    gains = np.empty((binned.shape[1], 64))
    for f in range(binned.shape[1]):
        g = np.bincount(binned[:, f], weights=gradients, minlength=64)
        h = np.bincount(binned[:, f], weights=curvatures, minlength=64)
        gains[f] = np.cumsum(g) ** 2 / (1 + np.cumsum(h))
    return gains


def example_split_statistics(scale=1.0):
    rng = np.random.default_rng(3018)
    n = round(100_000 * scale)
    return rng.integers(0, 64, (n, 28), dtype=np.uint8), rng.random(n), rng.random(n)
