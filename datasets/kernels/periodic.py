"""Stencils on periodic domains."""

import numpy as np


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def cahn_hilliard(c, dt, steps):
    for _ in range(steps):
        potential = c**3 - c - 0.5 * laplacian(c)
        c = c + dt * laplacian(potential)
    return c


def example_cahn_hilliard(scale=1.0):
    rng = np.random.default_rng(10)
    n = round(640 * scale**0.5)
    return rng.uniform(0.2, 0.4, (n, n)), 0.01, 10


def life(board, generations):
    for _ in range(generations):
        rows = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        around = rows + np.roll(rows, 1, axis=1) + np.roll(rows, -1, axis=1) - board
        board = np.where(around == 2, board, 0) + np.where(around == 3, np.ones_like(board), 0)
    return board


def example_life(scale=1.0):
    rng = np.random.default_rng(11)
    n = round(1000 * scale**0.5)
    return rng.integers(0, 2, (n, n), dtype=np.int32), 10


def burgers_ring(u, courant, steps):
    """The Lax-Friedrichs scheme."""
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = 0.5 * (left + right) - 0.25 * courant * (right**2 - left**2)
    return u


def example_burgers_ring(scale=1.0):
    rng = np.random.default_rng(12)
    return 1 + rng.random(round(400_000 * scale), dtype=np.float32), 0.3, 60


def rotor_energy3d(angle):
    """The energy of the XY model on a cubic lattice."""
    bonds = np.cos(angle - np.roll(angle, 1, axis=0))
    bonds += np.cos(angle - np.roll(angle, 1, axis=1))
    bonds += np.cos(angle - np.roll(angle, 1, axis=2))
    return -bonds.mean()


def example_rotor_energy3d(scale=1.0):
    rng = np.random.default_rng(13)
    return (rng.random((round(110 * scale ** (1 / 3)),) * 3),)
