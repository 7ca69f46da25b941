"""The momenta and energies are batched."""

import jax
import jax.numpy as jnp


@jax.jit
def phonon_scattering(G, coupling, occupation):
    sigma = jnp.zeros_like(G)
    for mode, M in enumerate(coupling):
        term = occupation[mode] * (M @ G[:, : -mode - 1] @ M.conj().T)
        sigma += jnp.pad(term, ((0, 0), (mode + 1, 0), (0, 0), (0, 0)))
    return sigma
