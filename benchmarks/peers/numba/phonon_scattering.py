"""The adjoints are taken once, and the products reuse their buffers."""

import numpy as np
from numba import prange


def at_momentum(G, coupling, adjoint, occupation, sigma):
    n = G.shape[1]
    left, both = np.empty((n, n), G.dtype), np.empty((n, n), G.dtype)
    for e in range(len(G)):
        for mode in range(min(len(coupling), e)):
            np.dot(coupling[mode], G[e - mode - 1], left)
            np.dot(left, adjoint[mode], both)
            for i in range(n):
                for j in range(n):
                    sigma[e, i, j] += occupation[mode] * both[i, j]


def phonon_scattering(G, coupling, occupation):
    sigma = np.zeros_like(G)
    adjoint = np.conj(coupling).transpose(0, 2, 1).copy()
    for k in prange(len(G)):
        at_momentum(G[k], coupling, adjoint, occupation, sigma[k])
    return sigma
