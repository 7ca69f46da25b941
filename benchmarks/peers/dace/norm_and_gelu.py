"""There is no `var`, so it is spelt out."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def norm_and_gelu(
    x: dace.float32[N, M],
    residual: dace.float32[N, M],
    gain: dace.float32[M],
    shift: dace.float32[M],
):
    total = x + residual
    centred = total - np.add.reduce(total, axis=-1, keepdims=True) / np.float32(M)
    variance = np.add.reduce(centred * centred, axis=-1, keepdims=True) / np.float32(M)
    h = gain * (centred / np.sqrt(variance + np.float32(1e-5))) + shift
    inner = np.float32(0.7978845608) * (h + np.float32(0.044715) * h * h * h)
    return np.float32(0.5) * h * (1 + np.tanh(inner))
