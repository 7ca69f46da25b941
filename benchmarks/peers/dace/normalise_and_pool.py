"""Pooling is a map."""

import dace
import numpy as np

B = dace.symbol("B", dace.int64)
H = dace.symbol("H", dace.int64)
W = dace.symbol("W", dace.int64)
C = dace.symbol("C", dace.int64)


@dace.program
def normalise_and_pool(
    x: dace.float64[B, 2 * H, 2 * W, C], gain: dace.float64[C], shift: dace.float64[C]
):
    mean = np.sum(x, axis=(0, 1, 2)) / (4 * B * H * W)
    variance = np.sum((x - mean) * (x - mean), axis=(0, 1, 2)) / (4 * B * H * W)
    scale = gain / np.sqrt(variance + 1e-5)
    y = np.maximum(scale * (x - mean) + shift, 0.0)
    out = np.empty((B, H, W, C), np.float64)
    for n, i, j, c in dace.map[0:B, 0:H, 0:W, 0:C]:
        upper = max(y[n, 2 * i, 2 * j, c], y[n, 2 * i, 2 * j + 1, c])
        lower = max(y[n, 2 * i + 1, 2 * j, c], y[n, 2 * i + 1, 2 * j + 1, c])
        out[n, i, j, c] = max(upper, lower)
    return out
