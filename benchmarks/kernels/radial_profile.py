"""The mean brightness in rings, with one mask for each ring."""

import numpy as np


def radial_profile(brightness, radius, width, rings):
    profile = np.empty(rings)
    for k in range(rings):
        ring = (radius >= k * width) & (radius < (k + 1) * width)
        profile[k] = brightness[ring].mean()
    return profile


def example_radial_profile(size="cache"):
    n, rings = {"cache": (60_000, 80), "memory": (4_000_000, 24)}[size]
    random = np.random.default_rng(0)
    return random.random(n), np.sqrt(random.random(n)), 1 / rings, rings


def cost(brightness, radius, width, rings):
    return radius.size * (2 * rings + 1), 2 * radius.nbytes
