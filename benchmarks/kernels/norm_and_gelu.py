"""A residual sum, layer normalisation and the tanh form of GELU."""

import numpy as np


def norm_and_gelu(x, residual, gain, shift):
    h = x + residual
    h = (h - h.mean(axis=-1, keepdims=True)) / np.sqrt(h.var(axis=-1, keepdims=True) + 1e-5)
    h = gain * h + shift
    return 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def example_norm_and_gelu(size="cache"):
    shape = {"cache": (1200, 384), "memory": (10_000, 768)}[size]
    random = np.random.default_rng(0)
    x, residual = (random.standard_normal(shape, np.float32) for _ in range(2))
    return x, residual, random.random(shape[1], np.float32), random.random(shape[1], np.float32)


def cost(x, residual, gain, shift):
    return 17 * x.size, 3 * x.nbytes
