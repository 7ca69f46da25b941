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
    n = round(1000 * scale**0.5)
    return rng.uniform(0.2, 0.4, (n, n)), 0.01, 6


def life(board, generations):
    for _ in range(generations):
        rows = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        around = rows + np.roll(rows, 1, axis=1) + np.roll(rows, -1, axis=1) - board
        board = ((around | board) == 3).astype(np.uint8)
    return board


def example_life(scale=1.0):
    rng = np.random.default_rng(11)
    n = round(3000 * scale**0.5)
    return rng.integers(0, 2, (n, n), dtype=np.uint8), 8


def burgers_ring(u, courant, steps):
    """The Lax-Friedrichs scheme."""
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = 0.5 * (left + right) - 0.25 * courant * (right**2 - left**2)
    return u


def example_burgers_ring(scale=1.0):
    rng = np.random.default_rng(12)
    return 1 + rng.random(round(400_000 * scale), dtype=np.float32), 0.3, 150
