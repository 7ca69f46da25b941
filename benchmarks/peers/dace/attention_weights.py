"""Reductions that keep their axis are the ufuncs' own."""

import dace
import numpy as np

B = dace.symbol("B", dace.int64)
H = dace.symbol("H", dace.int64)
N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def attention_weights(
    scores: dace.float32[B, H, N, M], bias: dace.float32[H, N, M], scale: dace.float32
):
    logits = scores * scale + bias
    e = np.exp(logits - np.maximum.reduce(logits, axis=-1, keepdims=True, initial=-3e38))
    return e / np.add.reduce(e, axis=-1, keepdims=True)
