"""Two steps at a time, so that the buffers need no swapping."""

import jax
from jax import lax


@jax.jit(donate_argnames="T", static_argnames="steps")
def heat_block(T, kx, ky, kz, steps):
    def step(T, new):
        c = T[1:-1, 1:-1, 1:-1]
        return new.at[1:-1, 1:-1, 1:-1].set(
            c
            + kx * (T[2:, 1:-1, 1:-1] - 2 * c + T[:-2, 1:-1, 1:-1])
            + ky * (T[1:-1, 2:, 1:-1] - 2 * c + T[1:-1, :-2, 1:-1])
            + kz * (T[1:-1, 1:-1, 2:] - 2 * c + T[1:-1, 1:-1, :-2])
        )

    def twice(_, state):
        new = step(*state)
        return step(new, state[0]), new

    T, new = lax.fori_loop(0, steps // 2, twice, (T, T))
    return {"T": T, "result": step(T, new) if steps % 2 else T}
