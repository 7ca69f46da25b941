"""Two steps at a time, so that the buffers need no swapping."""

import jax
from jax import lax


@jax.jit(donate_argnames=("now", "before"), static_argnames="steps")
def seismic_wave(now, before, speed2, steps):
    def step(u, v):
        near = u[1:-3, 2:-2] + u[3:-1, 2:-2] + u[2:-2, 1:-3] + u[2:-2, 3:-1]
        far = u[:-4, 2:-2] + u[4:, 2:-2] + u[2:-2, :-4] + u[2:-2, 4:]
        laplacian = 4 / 3 * near - 1 / 12 * far - 5 * u[2:-2, 2:-2]
        return v.at[2:-2, 2:-2].set(
            2 * u[2:-2, 2:-2] - v[2:-2, 2:-2] + speed2[2:-2, 2:-2] * laplacian
        )

    def twice(_, state):
        v = step(*state)
        return step(v, state[0]), v

    now, before = lax.fori_loop(0, steps // 2, twice, (now, before))
    return {"now": now, "before": step(now, before) if steps % 2 else before}
