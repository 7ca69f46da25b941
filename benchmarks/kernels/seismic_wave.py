"""An acoustic wave in single precision, with fourth-order differences."""

import numpy as np


def seismic_wave(now, before, speed2, steps):
    for _ in range(steps):
        near = now[1:-3, 2:-2] + now[3:-1, 2:-2] + now[2:-2, 1:-3] + now[2:-2, 3:-1]
        far = now[:-4, 2:-2] + now[4:, 2:-2] + now[2:-2, :-4] + now[2:-2, 4:]
        laplacian = 4 / 3 * near - 1 / 12 * far - 5 * now[2:-2, 2:-2]
        before[2:-2, 2:-2] = (
            2 * now[2:-2, 2:-2] - before[2:-2, 2:-2] + speed2[2:-2, 2:-2] * laplacian
        )
        now, before = before, now


def example_seismic_wave(size="cache"):
    n, steps = {"cache": (220, 40), "memory": (2500, 6)}[size]
    random = np.random.default_rng(0)
    now = 2 + random.random((n, n), np.float32)
    return now, now.copy(), 0.1 + 0.1 * random.random((n, n), np.float32), steps


def cost(now, before, speed2, steps):
    return 15 * now.size * steps, 5 * now.nbytes
