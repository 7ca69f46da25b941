"""The transpose is a product from the left, so that it is not copied."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def landweber_steps(
    A: dace.float64[N, M], b: dace.float64[N], rate: dace.float64, steps: dace.int64
):
    x = np.zeros((M,), np.float64)
    for _ in range(steps):
        x += rate * ((b - A @ x) @ A)
    return x
