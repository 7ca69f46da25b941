"""Arrays cannot change shape, so each pass is a map over flat ones."""

# ruff: noqa: F821, F841
import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def butterfly_passes(x: dace.complex128[2 * N]):
    X = np.copy(x)
    Y = np.empty_like(x)
    twiddles = np.exp(1j * (-np.pi * np.arange(N) / N))
    half = N
    while half > 0:
        for k in dace.map[0:N]:
            with dace.tasklet:
                source << X(2)[:]
                table << twiddles(1)[:]
                h << half
                plus >> Y[k]
                minus >> Y[N + k]
                start = k - (k & (h - 1))
                odd = table[start] * source[start + k + h]
                plus = source[start + k] + odd
                minus = source[start + k] - odd
        X[:] = Y
        half = half >> 1
    return X
