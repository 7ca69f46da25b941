"""Masks cannot select, so each point iterates by itself, in a tasklet."""

# ruff: noqa: F821, F841
import dace
import numpy as np

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)


@dace.program
def escape_time(c: dace.complex128[N, M], limit: dace.int64):
    count = np.empty((N, M), np.int64)
    real = np.real(c)
    imag = np.imag(c)
    for i, j in dace.map[0:N, 0:M]:
        with dace.tasklet:
            a << real[i, j]
            b << imag[i, j]
            most << limit
            out >> count[i, j]
            x = 0.0
            y = 0.0
            n = 0
            while n < most and x * x + y * y < 4:
                following = x * x - y * y + a
                y = 2 * x * y + b
                x = following
                n += 1
            out = n
    return count
