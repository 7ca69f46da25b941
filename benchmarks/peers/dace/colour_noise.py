"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def colour_noise(L: dace.float64[N, N], Z: dace.float64[N, M]):
    for i in range(N - 1, -1, -1):
        Z[i, :] = L[i, : i + 1] @ Z[: i + 1, :]
