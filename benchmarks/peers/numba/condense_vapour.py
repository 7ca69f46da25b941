"""Masks become conditions in one loop."""

import numpy as np
from numba import prange


def condense_vapour(T, vapour, cloud, pressure):
    t, v, c, p = T.reshape(-1), vapour.reshape(-1), cloud.reshape(-1), pressure.reshape(-1)
    return condense(t, v, c, p)


def condense(T, vapour, cloud, pressure):
    rain = 0.0
    for i in prange(len(T)):
        saturated = 380.0 / pressure[i] * np.exp(17.27 * (T[i] - 273.15) / (T[i] - 35.86))
        amount = max(vapour[i] - saturated, 0.0) / (1 + 1.35e7 * saturated / T[i] ** 2)
        vapour[i] -= amount
        T[i] += 2490.0 * amount
        water = cloud[i] + amount
        rain += max(water - 1e-3, 0.0)
        cloud[i] = min(water, 1e-3)
    return rain
