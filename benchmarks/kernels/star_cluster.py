"""Gravity between all pairs of stars, by broadcasting, and symplectic Euler steps."""

import numpy as np


def star_cluster(position, velocity, mass, softening, dt, steps):
    for _ in range(steps):
        apart = position[None, :, :] - position[:, None, :]
        pull = mass * ((apart**2).sum(axis=2) + softening**2) ** -1.5
        velocity += dt * (apart * pull[:, :, None]).sum(axis=1)
        position += dt * velocity


def example_star_cluster(size="cache"):
    n, steps = {"cache": (130, 12), "memory": (1500, 2)}[size]
    random = np.random.default_rng(0)
    return (
        random.normal(size=(n, 3)),
        random.normal(size=(n, 3)),
        random.random(n) / n,
        0.1,
        0.01,
        steps,
    )


def cost(position, velocity, mass, softening, dt, steps):
    return 19 * len(mass) ** 2 * steps, 4 * position.nbytes + mass.nbytes
