"""BFGS updates of an inverse Hessian, each of rank two, then a search direction."""

import numpy as np


def quasi_newton(H, S, Y, gradient):
    for k in range(len(S)):
        s, y = S[k], Y[k]
        rho = 1 / (s @ y)
        Hy = H @ y
        w = 0.5 * rho * (1 + rho * (y @ Hy)) * s - rho * Hy
        H += np.outer(s, w) + np.outer(w, s)
    return -(H @ gradient)


def example_quasi_newton(size="cache"):
    n, updates = {"cache": (250, 30), "memory": (2500, 4)}[size]
    random = np.random.default_rng(0)
    S = random.normal(size=(updates, n))
    return np.eye(n), S, S * random.uniform(1, 3, n), random.normal(size=n)


def cost(H, S, Y, gradient):
    return H.size * (6 * len(S) + 2), 2 * H.nbytes
