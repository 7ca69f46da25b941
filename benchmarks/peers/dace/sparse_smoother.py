"""Slices cannot depend on data, so each row is a loop."""

import dace

N = dace.symbol("N", dace.int64)
Z = dace.symbol("Z", dace.int64)


@dace.program
def sparse_smoother(
    starts: dace.int64[N + 1],
    columns: dace.int64[Z],
    values: dace.float64[Z],
    diagonal: dace.float64[N],
    b: dace.float64[N],
    x: dace.float64[N],
    sweeps: dace.int64,
):
    for _ in range(sweeps):
        for r in range(N):
            total = 0.0
            for k in range(starts[r], starts[r + 1]):
                total += values[k] * x[columns[k]]
            x[r] = (b[r] - total) / diagonal[r]
