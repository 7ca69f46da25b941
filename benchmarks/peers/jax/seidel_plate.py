"""A scan over the rows, with a scan along each."""

import jax
from jax import lax


@jax.jit(donate_argnames="u")
def seidel_plate(u, omega, sweeps):
    w = omega / 4

    def point(left, value):
        value += w * left
        return value, value

    def line(above, rows):
        row, below = rows
        rest = (1 - omega) * row[1:-1] + w * (above[1:-1] + below[1:-1] + row[2:])
        row = row.at[1:-1].set(lax.scan(point, row[0], rest)[1])
        return row, row

    def sweep(_, u):
        return u.at[1:-1].set(lax.scan(line, u[0], (u[1:-1], u[2:]))[1])

    return {"u": lax.fori_loop(0, sweeps, sweep, u)}
