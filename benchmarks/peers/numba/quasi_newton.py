"""The outer products become one loop nest."""

import numpy as np
from numba import prange


def quasi_newton(H, S, Y, gradient):
    n = len(H)
    for k in range(len(S)):
        s, y = S[k], Y[k]
        Hy, w = np.empty(n), np.empty(n)
        for i in prange(n):
            total = 0.0
            for j in range(n):
                total += H[i, j] * y[j]
            Hy[i] = total
        sy = yHy = 0.0
        for i in range(n):
            sy += s[i] * y[i]
            yHy += y[i] * Hy[i]
        for i in range(n):
            w[i] = (0.5 * (1 + yHy / sy) * s[i] - Hy[i]) / sy
        for i in prange(n):
            for j in range(n):
                H[i, j] += s[i] * w[j] + w[i] * s[j]
    direction = np.empty(n)
    for i in prange(n):
        product = 0.0
        for j in range(n):
            product += H[i, j] * gradient[j]
        direction[i] = -product
    return direction
