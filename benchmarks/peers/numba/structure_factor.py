"""Loops over directions and atoms, with no matrix of phases."""

import numpy as np
from numba import prange


def structure_factor(q, atoms, form):
    intensity = np.empty(len(q))
    for i in prange(len(q)):
        amplitude = 0j
        for a in range(len(atoms)):
            phase = q[i, 0] * atoms[a, 0] + q[i, 1] * atoms[a, 1] + q[i, 2] * atoms[a, 2]
            amplitude += complex(np.cos(phase), np.sin(phase)) * form[a]
        intensity[i] = amplitude.real**2 + amplitude.imag**2
    return intensity
