"""The windows are a map, with loops inside."""

import dace
import numpy as np

B = dace.symbol("B", dace.int64)
H = dace.symbol("H", dace.int64)
W = dace.symbol("W", dace.int64)
C = dace.symbol("C", dace.int64)
K = dace.symbol("K", dace.int64)
F = dace.symbol("F", dace.int64)


@dace.program
def convolution_layer(
    x: dace.float32[B, H, W, C], w: dace.float32[K, K, C, F], bias: dace.float32[F]
):
    y = np.zeros((B, H - K + 1, W - K + 1, F), np.float32)
    for n, r, c in dace.map[0:B, 0 : H - K + 1, 0 : W - K + 1]:
        for p in range(K):
            for q in range(K):
                for s in range(C):
                    for o in range(F):
                        y[n, r, c, o] = y[n, r, c, o] + x[n, r + p, c + q, s] * w[p, q, s, o]
    return np.maximum(y + bias, 0)
