"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)


@dace.program
def diffuse_line(u: dace.float64[N], v: dace.float64[N], rate: dace.float64, steps: dace.int64):
    for _ in range(steps):
        v[1:-1] = u[1:-1] + rate * (u[:-2] - 2 * u[1:-1] + u[2:])
        u[1:-1] = v[1:-1] + rate * (v[:-2] - 2 * v[1:-1] + v[2:])
