"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def relax_membrane(
    u: dace.float64[N, M], load: dace.float64[N, M], h: dace.float64, sweeps: dace.int64
):
    for _ in range(sweeps):
        u[1:-1, 1:-1] = 0.25 * (
            u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + h * h * load[1:-1, 1:-1]
        )
