"""Cloud physics: supersaturated cells condense, and heavy cloud rains out."""

import numpy as np


def condense_vapour(T, vapour, cloud, pressure):
    saturated = 380.0 / pressure * np.exp(17.27 * (T - 273.15) / (T - 35.86))
    wet = vapour > saturated
    amount = (vapour[wet] - saturated[wet]) / (1 + 1.35e7 * saturated[wet] / T[wet] ** 2)
    vapour[wet] -= amount
    cloud[wet] += amount
    T[wet] += 2490.0 * amount
    heavy = cloud > 1e-3
    rain = np.sum(cloud[heavy] - 1e-3)
    cloud[heavy] = 1e-3
    return rain


def example_condense_vapour(size="cache"):
    shape = {"cache": (30, 50, 60), "memory": (60, 200, 220)}[size]
    random = np.random.default_rng(0)
    ranges = (260, 300), (0, 0.015), (0, 1e-3), (6e4, 1e5)
    return tuple(random.uniform(low, high, shape) for low, high in ranges)


def cost(T, vapour, cloud, pressure):
    return 15 * T.size, 7 * T.nbytes
