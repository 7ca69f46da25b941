"""There is no `bincount`, so it is a loop."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
bins = dace.symbol("bins", dace.int64)


@dace.program
def bin_events(x: dace.float64[N], y: dace.float64[N], energy: dace.float64[N]):
    counts = np.zeros((bins, bins), np.float64)
    totals = np.zeros((bins, bins), np.float64)
    for p in range(N):
        i = dace.int64(x[p] * bins)
        j = dace.int64(y[p] * bins)
        counts[i, j] += 1
        totals[i, j] += energy[p]
    return totals / np.maximum(counts, 1.0)
