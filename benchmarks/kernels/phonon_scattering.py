"""A self-energy: many products of small complex matrices, at shifted energies."""

import numpy as np


def phonon_scattering(G, coupling, occupation):
    momenta, energies = G.shape[:2]
    sigma = np.zeros_like(G)
    for k in range(momenta):
        for e in range(energies):
            for mode in range(min(len(coupling), e)):
                M = coupling[mode]
                sigma[k, e] += occupation[mode] * (M @ G[k, e - mode - 1] @ M.conj().T)
    return sigma


def example_phonon_scattering(size="cache"):
    momenta, energies, modes, n = {"cache": (8, 50, 4, 6), "memory": (60, 150, 3, 12)}[size]
    random = np.random.default_rng(0)
    G, coupling = (
        random.normal(size=shape) + 1j * random.normal(size=shape)
        for shape in ((momenta, energies, n, n), (modes, n, n))
    )
    return G, coupling, random.random(modes)


def cost(G, coupling, occupation):
    momenta, energies, n, _ = G.shape
    terms = momenta * sum(min(len(coupling), e) for e in range(energies))
    return terms * (16 * n**3 + 4 * n**2), 2 * G.nbytes
