"""Slices become loops."""

from numba import prange


def fading_scatter(S, X, keep):
    for r in prange(len(S)):
        for c in range(r + 1):
            S[r, c] *= keep
        for k in range(len(X)):
            factor = X[k, r]
            for c in range(r + 1):
                S[r, c] += factor * X[k, c]
