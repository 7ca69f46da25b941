"""Masks cannot select, so each ring is summed in a loop."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
rings = dace.symbol("rings", dace.int64)


@dace.program
def radial_profile(brightness: dace.float64[N], radius: dace.float64[N], width: dace.float64):
    profile = np.empty((rings,), np.float64)
    for k in dace.map[0:rings]:
        low = k * width
        high = (k + 1) * width
        total = 0.0
        count = 0.0
        for i in range(N):
            if radius[i] >= low and radius[i] < high:
                total += brightness[i]
                count += 1.0
        profile[k] = total / count
    return profile
