"""Arrays cannot be swapped, so the steps alternate."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def step(now: dace.float32[N, M], before: dace.float32[N, M], speed2: dace.float32[N, M]):
    near = now[1:-3, 2:-2] + now[3:-1, 2:-2] + now[2:-2, 1:-3] + now[2:-2, 3:-1]
    far = now[:-4, 2:-2] + now[4:, 2:-2] + now[2:-2, :-4] + now[2:-2, 4:]
    laplacian = np.float32(4 / 3) * near - np.float32(1 / 12) * far - 5 * now[2:-2, 2:-2]
    before[2:-2, 2:-2] = 2 * now[2:-2, 2:-2] - before[2:-2, 2:-2] + speed2[2:-2, 2:-2] * laplacian


@dace.program
def seismic_wave(
    now: dace.float32[N, M],
    before: dace.float32[N, M],
    speed2: dace.float32[N, M],
    steps: dace.int64,
):
    for _ in range(steps // 2):
        step(now, before, speed2)
        step(before, now, speed2)
    if steps % 2 == 1:
        step(now, before, speed2)
