"""The original, with types."""

import dace
import numpy as np

Q = dace.symbol("Q", dace.int64)
N = dace.symbol("N", dace.int64)


@dace.program
def structure_factor(q: dace.float64[Q, 3], atoms: dace.float64[N, 3], form: dace.complex128[N]):
    amplitude = np.exp(1j * (q @ atoms.T)) @ form
    return np.real(amplitude) ** 2 + np.imag(amplitude) ** 2
