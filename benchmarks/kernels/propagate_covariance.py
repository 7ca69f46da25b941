"""The prediction step of a Kalman filter: two chained products and a sum."""

import numpy as np


def propagate_covariance(P, F, Q, inflation):
    P[:] = inflation * F @ P @ F.T + Q


def example_propagate_covariance(size="cache"):
    n = {"cache": 360, "memory": 1400}[size]
    random = np.random.default_rng(0)
    return random.random((n, n)), random.random((n, n)) / n, random.random((n, n)), 1.05


def cost(P, F, Q, inflation):
    return 4 * len(P) ** 3, 4 * P.nbytes
