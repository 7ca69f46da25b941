"""The rows are a map, with a loop inside."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
Z = dace.symbol("Z", dace.int64)


@dace.program
def sparse_rows(
    starts: dace.int32[N + 1], columns: dace.int32[Z], values: dace.float64[Z], x: dace.float64[M]
):
    y = np.empty((N,), np.float64)
    for r in dace.map[0:N]:
        total = 0.0
        for k in range(starts[r], starts[r + 1]):
            total += values[k] * x[columns[k]]
        y[r] = total
    return y
