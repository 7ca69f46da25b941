"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)


@dace.program
def propagate_covariance(
    P: dace.float64[N, N], F: dace.float64[N, N], Q: dace.float64[N, N], inflation: dace.float64
):
    P[:] = inflation * F @ P @ F.T + Q
