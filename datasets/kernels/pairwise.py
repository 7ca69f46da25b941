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
    n = round(2000 * scale**0.5)
    return rng.random(n), rng.random(n), rng.random(n), 0.01


def oscillator_rates(phase, natural, coupling):
    """The Kuramoto model on a weighted network."""
    rates = np.empty_like(phase)
    for i in range(len(phase)):
        rates[i] = natural[i] + np.mean(coupling[i] * np.sin(phase - phase[i]))
    return rates


def example_oscillator_rates(scale=1.0):
    rng = np.random.default_rng(43)
    n = round(1800 * scale**0.5)
    return rng.uniform(0, 6, n), 2 + rng.random(n), rng.random((n, n))
