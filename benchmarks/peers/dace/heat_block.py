"""Arrays cannot be swapped, so the steps alternate. The original returns its last buffer."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
K = dace.symbol("K", dace.int64)


@dace.program
def step(
    T: dace.float64[N, M, K],
    new: dace.float64[N, M, K],
    kx: dace.float64,
    ky: dace.float64,
    kz: dace.float64,
):
    for i, j, k in dace.map[1 : N - 1, 1 : M - 1, 1 : K - 1]:
        c = T[i, j, k]
        new[i, j, k] = (
            c
            + kx * (T[i + 1, j, k] - 2 * c + T[i - 1, j, k])
            + ky * (T[i, j + 1, k] - 2 * c + T[i, j - 1, k])
            + kz * (T[i, j, k + 1] - 2 * c + T[i, j, k - 1])
        )


@dace.program
def heat_block(
    T: dace.float64[N, M, K],
    kx: dace.float64,
    ky: dace.float64,
    kz: dace.float64,
    steps: dace.int64,
):
    new = np.copy(T)
    for _ in range(steps // 2):
        step(T, new, kx, ky, kz)
        step(new, T, kx, ky, kz)
    if steps % 2 == 1:
        step(T, new, kx, ky, kz)
    else:
        new[:] = T
    return new
