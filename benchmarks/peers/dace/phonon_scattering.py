"""The adjoints are taken once."""

import dace
import numpy as np

K = dace.symbol("K", dace.int64)
L = dace.symbol("L", dace.int64)
P = dace.symbol("P", dace.int64)
N = dace.symbol("N", dace.int64)


@dace.program
def phonon_scattering(
    G: dace.complex128[K, L, N, N], coupling: dace.complex128[P, N, N], occupation: dace.float64[P]
):
    sigma = np.zeros_like(G)
    adjoint = np.conj(np.transpose(coupling, (0, 2, 1)))
    for k in range(K):
        for mode in range(P):
            for e in range(mode + 1, L):
                sigma[k, e] += occupation[mode] * (
                    coupling[mode] @ G[k, e - mode - 1] @ adjoint[mode]
                )
    return sigma
