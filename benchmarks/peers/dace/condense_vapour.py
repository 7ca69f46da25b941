"""Masks become `where`."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
K = dace.symbol("K", dace.int64)


@dace.program
def condense_vapour(
    T: dace.float64[N, M, K],
    vapour: dace.float64[N, M, K],
    cloud: dace.float64[N, M, K],
    pressure: dace.float64[N, M, K],
):
    saturated = 380.0 / pressure * np.exp(17.27 * (T - 273.15) / (T - 35.86))
    amount = np.where(
        vapour > saturated, (vapour - saturated) / (1 + 1.35e7 * saturated / (T * T)), 0.0
    )
    vapour -= amount
    cloud += amount
    T += 2490.0 * amount
    rain = np.sum(np.maximum(cloud - 1e-3, 0.0))
    cloud[:] = np.minimum(cloud, 1e-3)
    return rain
