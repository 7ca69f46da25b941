"""Chained and repeated products with vectors and thin matrices, and multi-axis statistics."""

import numpy as np


def leontief_output(a, demand):
    """Output that meets final demand, by rounds of inter-industry purchases."""
    x = demand.copy()
    for _ in range(8):
        x = demand + a @ x
    return x


def example_leontief_output(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(800 * scale**0.5)
    return rng.uniform(0.5, 1.5, (n, n)) / n, rng.uniform(0.5, 1.5, n)


def sinkhorn_coupling(kernel, p, q, u, v):
    """An entropic transport plan, by alternate scalings."""
    for _ in range(4):
        u[:] = p / (kernel @ v)
        v[:] = q / (u @ kernel)
    return u[:, None] * kernel * v


def example_sinkhorn_coupling(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(500 * scale**0.5)
    return (
        rng.uniform(0.5, 1.5, (n, 4 * n)).astype(np.float32),
        rng.uniform(0.5, 1.5, n).astype(np.float32),
        rng.uniform(0.5, 1.5, 4 * n).astype(np.float32),
        rng.uniform(0.5, 1.5, n).astype(np.float32),
        rng.uniform(0.5, 1.5, 4 * n).astype(np.float32),
    )


def deflate_latent_factor(x, y):
    """Remove one partial-least-squares component from wide spectra."""
    t = x @ (y @ x)
    loading = (t @ x) / (t @ t)
    x -= 0.5 * np.outer(t, loading)
    return loading


def example_deflate_latent_factor(scale=1.0):
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.5, (24, round(60000 * scale))), rng.uniform(0.5, 1.5, 24)


def weighted_normal_system(x, beta, counts):
    """The information matrix and score of a Poisson regression on few features."""
    mean = np.exp(x @ beta)
    return (x.T * mean) @ x, x.T @ (counts - mean)


def example_weighted_normal_system(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(150000 * scale)
    return (
        rng.uniform(0.5, 1.5, (n, 6)),
        rng.uniform(0.5, 1.5, 6) / 10,
        rng.uniform(0.5, 1.5, n) + 4,
    )


def multiplicative_factor_step(v, w, h):
    """A Kullback-Leibler update of one factor of a non-negative factorisation."""
    h *= (w.T @ (v / (w @ h))) / w.sum(axis=0)[:, None]


def example_multiplicative_factor_step(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(1100 * scale**0.5)
    return (
        rng.uniform(0.5, 1.5, (n, n)).astype(np.float32),
        rng.uniform(0.5, 1.5, (n, 12)).astype(np.float32),
        rng.uniform(0.5, 1.5, (12, n)).astype(np.float32),
    )


def purify_density_matrix(p):
    """Two McWeeny steps towards an idempotent matrix."""
    for _ in range(2):
        square = p @ p
        p = 3 * square - 2 * square @ p
    return p


def example_purify_density_matrix(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(280 * scale ** (1 / 3))
    return (rng.uniform(0.5, 1.5, (n, n)) / (2 * n),)


def kaczmarz_row_sweep(a, b, x):
    """Project an image onto each ray's equation in turn."""
    for i in range(a.shape[0]):
        x += 0.2 * (b[i] - a[i] @ x) / (a[i] @ a[i]) * a[i]


def example_kaczmarz_row_sweep(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(20000 * scale)
    return (
        rng.uniform(0.5, 1.5, (120, n)),
        3 * n * rng.uniform(0.5, 1.5, 120),
        rng.uniform(0.5, 1.5, n),
    )


def lasso_column_sweep(x, residual, beta):
    """One pass of non-negative coordinate descent over the columns of a design."""
    for j in range(x.shape[1]):
        step = max(x[:, j] @ residual - 0.1, 0.0) / (x[:, j] @ x[:, j]) * 0.01
        beta[j] += step
        residual -= step * x[:, j]


def example_lasso_column_sweep(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(40000 * scale)
    return rng.uniform(0.5, 1.5, (n, 40)), rng.uniform(0.5, 1.5, n) + 3, rng.uniform(0.5, 1.5, 40)


def leslie_projection_table(transition, start, years):
    """Stage-structured populations of many sites, year by year."""
    out = np.zeros((years, start.shape[0], start.shape[1]))
    out[0] = start
    for t in range(1, years):
        out[t] = out[t - 1] @ transition.T + 0.01
    return out


def example_leslie_projection_table(scale=1.0):
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.5, (5, 5)) / 5, rng.uniform(0.5, 1.5, (round(8000 * scale), 5)), 40


def three_way_interaction(y):
    """Squared residuals of a three-way layout about its main effects, by treatment."""
    fit = y.mean(axis=(1, 2))[:, None, None] + y.mean(axis=(0, 2))[:, None]
    residual = y - fit - y.mean(axis=(0, 1)) + 2 * y.mean()
    return (residual**2).sum(axis=(0, 2))


def example_three_way_interaction(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(130 * scale ** (1 / 3))
    return (rng.uniform(0.5, 1.5, (n, n, n)),)


def gower_centred_affinity(d):
    """Double-centre squared distances, as classical scaling does."""
    a = -0.5 * d * d
    return a - a.mean(axis=0) - a.mean(axis=1)[:, None] + a.mean() + 2


def example_gower_centred_affinity(scale=1.0):
    rng = np.random.default_rng(0)
    n = round(1200 * scale**0.5)
    return (np.asfortranarray(rng.uniform(0.5, 1.5, (n, n))),)
