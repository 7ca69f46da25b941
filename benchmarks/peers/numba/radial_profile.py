"""Each ring is summed in a loop."""

import numpy as np
from numba import prange


def radial_profile(brightness, radius, width, rings):
    profile = np.empty(rings)
    for k in range(rings):
        low, high = k * width, (k + 1) * width
        total, count = 0.0, 0
        for i in prange(len(radius)):
            inside, value = (radius[i] >= low) & (radius[i] < high), brightness[i]
            total += value if inside else 0.0
            count += inside
        profile[k] = total / count
    return profile
