"""Contractions of tensors, batches of small products, complex algebra and other semirings."""

import numpy as np


def phasors(rng, *shape):
    """Complex numbers near one, whose sums do not cancel."""
    return rng.uniform(0.5, 1.5, shape) + 1j * rng.uniform(0.1, 0.4, shape)


def fock_two_electron(eri, density, core):
    """The Coulomb and exchange parts of a Fock matrix."""
    coulomb = np.einsum("pqrs,rs->pq", eri, density)
    return core + 2 * coulomb - np.einsum("prqs,rs->pq", eri, density)


def example_fock_two_electron(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(40 * scale**0.25)
    return (
        rng.uniform(0.5, 1.5, (n, n, n, n)),
        rng.uniform(0.5, 1.5, (n, n)),
        rng.uniform(0.5, 1.5, (n, n)),
    )


def mps_left_environment(left, site):
    """Carry the overlap of a matrix product state across one site."""
    half = np.einsum("ab,bsd->asd", left, site)
    return np.einsum("asc,asd->cd", site.conj(), half)


def example_mps_left_environment(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(140 * scale ** (1 / 3))
    return phasors(rng, n, n), phasors(rng, n, 3, n)


def parafac_mode_gradient(x, b, c):
    """A tensor contracted with two factors, over the norms of their columns."""
    return np.einsum("ijk,jr,kr->ir", x, b, c) / ((b * b).sum(axis=0) * (c * c).sum(axis=0))


def example_parafac_mode_gradient(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(100 * scale ** (1 / 3))
    return (
        rng.uniform(0.5, 1.5, (n, n, n)),
        rng.uniform(0.5, 1.5, (n, 10)),
        rng.uniform(0.5, 1.5, (n, 10)),
    )


def green_lagrange_stress(f):
    """Saint Venant-Kirchhoff stresses from deformation gradients."""
    strain = 0.5 * (f.transpose(0, 2, 1) @ f - np.eye(3))
    trace = np.einsum("nii->n", strain)
    return f @ (2 * strain + 1.5 * trace[:, None, None] * np.eye(3))


def example_green_lagrange_stress(scale=1.0):
    rng = np.random.default_rng(0)
    return (rng.uniform(0.5, 1.5, (round(80000 * scale), 3, 3)) + 1,)


def anisotropic_strain_energy(stiffness, strain):
    """Stress and energy density, with the grid as the last axis."""
    stress = np.einsum("ijkl,kln->ijn", stiffness, strain)
    return stress, 0.5 * np.einsum("ijn,ijn->n", stress, strain)


def example_anisotropic_strain_energy(scale=1.0):
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.5, (3, 3, 3, 3)), rng.uniform(0.5, 1.5, (3, 3, round(120000 * scale)))


def skin_mesh_vertices(weights, bones, points):
    """Blend bone transforms for each vertex and apply them."""
    blend = np.einsum("vb,bij->vij", weights, bones)
    return np.einsum("vij,vj->vi", blend, points)


def example_skin_mesh_vertices(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(70000 * scale)
    return (
        rng.uniform(0.5, 1.5, (n, 20)).astype(np.float32),
        rng.uniform(0.5, 1.5, (20, 3, 4)).astype(np.float32),
        rng.uniform(0.5, 1.5, (n, 4)).astype(np.float32),
    )


def lattice_plaquette_traces(u, v):
    """Real traces of the loops of colour matrices along a lattice line."""
    return np.einsum("nij,nij->n", u[:-1] @ v[1:], (v[:-1] @ u[1:]).conj()).real


def example_lattice_plaquette_traces(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(35000 * scale)
    return phasors(rng, n, 3, 3), phasors(rng, n, 3, 3)


def entangling_gate_marginal(state, gate):
    """Apply a gate to two middle qubits, and find their probabilities."""
    out = np.einsum("ab,ibj->iaj", gate, state)
    return out, (out.real**2 + out.imag**2).sum(axis=(0, 2))


def example_entangling_gate_marginal(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(400 * scale**0.5)
    return phasors(rng, n, 4, n), phasors(rng, 4, 4)


def channel_coherence_matrix(spectra):
    """Squared coherence between channels at each frequency, over segments."""
    cross = np.einsum("sfi,sfj->fij", spectra, spectra.conj())
    power = (np.abs(spectra) ** 2).sum(axis=0)
    return np.abs(cross) ** 2 / (power[:, :, None] * power[:, None, :])


def example_channel_coherence_matrix(scale=1.0):
    rng = np.random.default_rng(0)
    return (phasors(rng, 32, round(1500 * scale), 8).astype(np.complex64),)


def lindblad_jump_sum(jumps, rho):
    """A density matrix after a channel given by Kraus operators."""
    out = np.zeros_like(rho)
    for k in range(jumps.shape[0]):
        out += jumps[k] @ rho @ jumps[k].conj().T
    return out


def example_lindblad_jump_sum(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(96 * scale ** (1 / 3))
    return phasors(rng, 8, n, n), phasors(rng, n, n)


def chain_layer_matrices(layers):
    """Transfer matrices of a stack of films, at many wavelengths."""
    total = layers[0].copy()
    for k in range(1, layers.shape[0]):
        total[:] = total @ layers[k]
    return total


def example_chain_layer_matrices(scale=1.0):
    rng = np.random.default_rng(0)
    return (phasors(rng, 24, round(8000 * scale), 2, 2) / 2,)


def schur_condense_elements(kbb, kbi, compliance):
    """Condense lumped interior unknowns out of medium-sized element matrices."""
    return kbb - (kbi * compliance[:, None, :]) @ kbi.transpose(0, 2, 1)


def example_schur_condense_elements(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(900 * scale)
    return (
        rng.uniform(0.5, 1.5, (n, 24, 24)) + 4,
        rng.uniform(0.5, 1.5, (n, 24, 40)),
        rng.uniform(0.5, 1.5, (n, 40)) / 40,
    )


def ricci_quadratic_terms(gamma):
    """The products of Christoffel symbols in the Ricci tensor, on a plane of points."""
    trace = np.einsum("aabxy->bxy", gamma)
    first = np.einsum("bxy,bijxy->ijxy", trace, gamma)
    return first - 0.1 * np.einsum("aibxy,bajxy->ijxy", gamma, gamma)


def example_ricci_quadratic_terms(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(220 * scale**0.5)
    return (rng.uniform(0.5, 1.5, (3, 3, 3, n, n)),)


def log_partition_merge(left, right):
    """Join the log weights of two chain segments, summing over the state between."""
    terms = left[:, :, None] + right[None, :, :]
    peak = terms.max(axis=1)
    return peak + np.log(np.exp(terms - peak[:, None, :]).sum(axis=1))


def example_log_partition_merge(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(130 * scale ** (1 / 3))
    return rng.uniform(0.5, 1.5, (n, n)).astype(np.float32), rng.uniform(0.5, 1.5, (n, n)).astype(
        np.float32
    )


def binary_code_syndromes(words, checks):
    """Syndromes over the field of two elements, and the checks that each word fails."""
    syndrome = (words @ checks.T) & 1
    return syndrome, syndrome.sum(axis=1)


def example_binary_code_syndromes(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(500 * scale ** (1 / 3))
    return rng.integers(0, 2, (n, n), np.int32), rng.integers(0, 2, (n // 2, n), np.int32)


def best_conversion_rates(rates, value):
    """The best value of each asset within six trades: products over max and times."""
    for _ in range(6):
        value = np.maximum(value, (rates * value[:, None]).max(axis=0))
    return value


def example_best_conversion_rates(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(900 * scale**0.5)
    return rng.uniform(0.5, 1.5, (n, n)), rng.uniform(0.5, 1.5, n)


def shared_neighbour_cover(links):
    """How many nodes each node reaches in exactly two hops, by a Boolean product."""
    return (links[:, :, None] & links[None, :, :]).any(axis=1).sum(axis=1)


def example_shared_neighbour_cover(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(350 * scale ** (1 / 3))
    return (rng.random((n, n)) < 0.05,)
