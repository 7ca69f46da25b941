"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def seidel_plate(u: dace.float64[N, M], omega: dace.float64, sweeps: dace.int64):
    w = omega / 4
    for _ in range(sweeps):
        for i in range(1, N - 1):
            u[i, 1:-1] = (1 - omega) * u[i, 1:-1] + w * (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, 2:])
            for j in range(1, M - 1):
                u[i, j] += w * u[i, j - 1]
