"""Scans over the first axis, with a transpose between them."""

import jax
from jax import lax


@jax.jit
def recursive_blur(image, b, a1, a2):
    def step(state, line):
        last, before = state
        line = b * line + a1 * last + a2 * before
        return (line, last), line

    def both_ways(y):
        y = y.at[2:].set(lax.scan(step, (y[1], y[0]), y[2:])[1])
        return y.at[:-2].set(lax.scan(step, (y[-2], y[-1]), y[:-2], reverse=True)[1])

    return both_ways(both_ways(image.T).T)
