"""A scan forward, and a scan back."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def likeliest_states(transition, emission, seen):
    def forward(score, symbol):
        candidates = score[:, None] + transition
        return candidates.max(axis=0) + emission[symbol], candidates.argmax(axis=0)

    score, came_from = lax.scan(forward, emission[seen[0]], seen[1:])
    first, later = lax.scan(lambda at, row: (row[at], at), score.argmax(), came_from, reverse=True)
    return jnp.append(first, later)
