"""The original, with types."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
K = dace.symbol("K", dace.int64)


@dace.program
def limited_diffusion(q: dace.float64[N + 4, M + 4, K], strength: dace.float64[N, M, K]):
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    fx = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = np.where(fx * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) > 0, 0.0, fx)
    fy = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = np.where(fy * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) > 0, 0.0, fy)
    return q[2:-2, 2:-2] - strength * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])
