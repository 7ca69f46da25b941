"""Reductions keep their axis through a reshape."""

import dace
import numpy as np

B = dace.symbol("B", dace.int64)
N0 = dace.symbol("N0", dace.int64)
N1 = dace.symbol("N1", dace.int64)
N2 = dace.symbol("N2", dace.int64)
N3 = dace.symbol("N3", dace.int64)


@dace.program
def classify_batch(
    x: dace.float32[B, N0],
    W1: dace.float32[N0, N1],
    b1: dace.float32[N1],
    W2: dace.float32[N1, N2],
    b2: dace.float32[N2],
    W3: dace.float32[N2, N3],
    b3: dace.float32[N3],
):
    h1 = np.maximum(x @ W1 + b1, 0)
    h2 = np.maximum(h1 @ W2 + b2, 0)
    z = h2 @ W3 + b3
    shifted = z - np.reshape(np.max(z, axis=1), (B, 1))
    return shifted - np.reshape(np.log(np.sum(np.exp(shifted), axis=1)), (B, 1))
