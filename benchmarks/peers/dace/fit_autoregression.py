"""Reversed slices become flips."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def fit_autoregression(r: dace.float64[N + 1]):
    a = np.zeros((N,), np.float64)
    error = np.empty((1,), np.float64)
    backwards = np.flip(r)
    error[0] = r[0]
    for m in range(N):
        k = (r[m + 1] - np.dot(a[:m], backwards[N - m : N])) / error[0]
        for i in range((m + 1) // 2):
            low = a[i] - k * a[m - 1 - i]
            high = a[m - 1 - i] - k * a[i]
            a[i] = low
            a[m - 1 - i] = high
        a[m] = k
        error[0] *= 1 - k * k
    return a, error
