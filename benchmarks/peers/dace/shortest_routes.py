"""The broadcast sum is an outer sum."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def shortest_routes(d: dace.int32[N, N]):
    for k in range(N):
        d[:] = np.minimum(d, np.add.outer(d[:, k], d[k, :]))
