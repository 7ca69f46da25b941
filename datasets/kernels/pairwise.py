"""Sums over all pairs."""

import math

import numpy as np


def kernel_density(points, samples, width):
    z = (points[:, None] - samples[None, :]) / width
    return np.exp(-0.5 * z**2).mean(axis=1) / (width * math.sqrt(2 * math.pi))


def example_kernel_density(scale=1.0):
    rng = np.random.default_rng(40)
    n = round(2000 * scale**0.5)
    return rng.random(n), rng.random(n), 0.2


def city_block_distances(a, b):
    return np.abs(a[:, None, :] - b[None, :, :]).sum(axis=2)


def example_city_block_distances(scale=1.0):
    rng = np.random.default_rng(41)
    n = round(1100 * scale**0.5)
    return rng.random((n, 32), dtype=np.float32), rng.random((n, 32), dtype=np.float32)


def binding_energy(x, y, mass, softening):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            r2 = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2
            energy -= mass[i] * mass[j] / math.sqrt(r2 + softening)
    return energy


def example_binding_energy(scale=1.0):
    rng = np.random.default_rng(42)
    n = round(1400 * scale**0.5)
    return rng.random(n), rng.random(n), rng.random(n), 0.01


def furthest_miss(scan, model):
    """The directed Hausdorff distance between two clouds of points."""
    worst = 0.0
    for point in scan:
        worst = max(worst, np.sum((model - point) ** 2, axis=1).min())
    return math.sqrt(worst)


def example_furthest_miss(scale=1.0):
    rng = np.random.default_rng(79)
    n = round(2600 * scale**0.5)
    return rng.random((n, 6)), rng.random((n, 6))


def induced_flow(probes, vortices, strength):
    """The velocity that point vortices in a plane give to each probe."""
    flow = np.empty_like(probes)
    for i in range(len(probes)):
        dx, dy = probes[i, 0] - vortices[:, 0], probes[i, 1] - vortices[:, 1]
        swirl = strength / (dx * dx + dy * dy + 0.01)
        flow[i, 0] = -np.dot(swirl, dy)
        flow[i, 1] = np.dot(swirl, dx)
    return flow


def example_induced_flow(scale=1.0):
    rng = np.random.default_rng(80)
    n = round(4000 * scale**0.5)
    probes, vortices = rng.random((2, n, 2), dtype=np.float32)
    return probes.copy(), vortices.copy(), rng.random(n, dtype=np.float32)


def support_scores(x, support, weights):
    """A support vector machine with a cubic kernel."""
    similarity = 1 + x @ support.T / x.shape[1]
    return (similarity * similarity * similarity) @ weights


def example_support_scores(scale=1.0):
    rng = np.random.default_rng(81)
    n = round(500 * scale**0.5)
    return rng.random((16 * n, 20)), rng.random((n, 20)), rng.random(n)
