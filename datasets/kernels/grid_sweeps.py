"""Pieces of multigrid, and sweeps that update a grid in place."""

import numpy as np


def sides(scale, *full):
    """A shape with `scale` times the elements of `full`."""
    return [round(n * scale ** (1 / len(full))) for n in full]


def noise(*shape, seed=0, dtype=np.float64):
    return 1 + np.random.default_rng(seed).random(shape, dtype=dtype)


def fields(count, shape, dtype=np.float64):
    return tuple(noise(*shape, seed=k, dtype=dtype) for k in range(count))


def coarse_defect3d(u, f):
    """The residual of a cell-centred grid, summed over blocks of eight cells."""
    r = (
        f[1:-1, 1:-1, 1:-1]
        - 6 * u[1:-1, 1:-1, 1:-1]
        + u[2:, 1:-1, 1:-1]
        + u[:-2, 1:-1, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 1:-1, 2:]
        + u[1:-1, 1:-1, :-2]
    )
    a = r[::2] + r[1::2]
    b = a[:, ::2] + a[:, 1::2]
    return b[:, :, ::2] + b[:, :, 1::2]


def example_coarse_defect3d(scale=1.0):
    u, f = fields(2, [2 * n for n in sides(scale, 64, 64, 64)])
    return u, f + 9


def correct_and_smooth(u, e, f):
    """Adds a piecewise constant coarse correction, then a damped Jacobi sweep."""
    for a in range(2):
        for b in range(2):
            u[a::2, b::2] += e
    u[1:-1, 1:-1] = 0.2 * (
        u[1:-1, 1:-1] + u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + f[1:-1, 1:-1]
    )


def example_correct_and_smooth(scale=1.0):
    n, m = sides(scale, 700, 700)
    u, f = fields(2, (2 * n, 2 * m))
    return u, noise(n, m), f


def two_grid_string(u, f, cycles):
    """Two-grid cycles on a line, with a diagonal coarse solve."""
    for _ in range(cycles):
        u[1:-1] = (u[2:] + u[1:-1] + u[:-2] + f[1:-1]) / 3
        r = f[1:-1] + u[2:] - 2 * u[1:-1] + u[:-2]
        e = 0.25 * (r[:-2:2] + 2 * r[1:-1:2] + r[2::2])
        u[2:-1:2] += e
        u[3:-2:2] += 0.5 * (e[1:] + e[:-1])


def example_two_grid_string(scale=1.0):
    return *fields(2, (2 * round(200_000 * scale) + 1,)), 4


def chebyshev_smoother(u, f, diagonal, weights):
    """Polynomial smoothing with a variable diagonal, and the size of the last update."""
    d = np.zeros_like(u[1:-1, 1:-1])
    for k in range(len(weights)):
        near = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        d[:] = 0.2 * d + weights[k] * (
            (f[1:-1, 1:-1] + near) / diagonal[1:-1, 1:-1] - u[1:-1, 1:-1]
        )
        u[1:-1, 1:-1] += d
    return np.sum(d * d)


def example_chebyshev_smoother(scale=1.0):
    u, f, g = fields(3, sides(scale, 800, 800))
    return u, f, g + 4, noise(4) / 3


def chamfer_passes(d):
    """City-block distances by a forward and a backward raster pass."""
    n, m = d.shape
    for i in range(1, n):
        for j in range(1, m):
            d[i, j] = min(d[i, j], d[i - 1, j] + 1, d[i, j - 1] + 1)
    for i in range(n - 2, -1, -1):
        for j in range(m - 2, -1, -1):
            d[i, j] = min(d[i, j], d[i + 1, j] + 1, d[i, j + 1] + 1)


def example_chamfer_passes(scale=1.0):
    return (np.where(noise(*sides(scale, 650, 650)) < 1.02, 0, 9999),)


def plane_relaxation(u, f):
    """Relaxes one plane at a time, forwards and then backwards."""
    for k in range(1, u.shape[0] - 1):
        u[k, 1:-1, 1:-1] = (
            u[k - 1, 1:-1, 1:-1]
            + u[k + 1, 1:-1, 1:-1]
            + u[k, 2:, 1:-1]
            + u[k, :-2, 1:-1]
            + u[k, 1:-1, 2:]
            + u[k, 1:-1, :-2]
            + f[k, 1:-1, 1:-1]
        ) / 6
    for k in range(u.shape[0] - 2, 0, -1):
        u[k] = 0.4 * (u[k - 1] + u[k + 1]) + 0.2 * f[k]


def example_plane_relaxation(scale=1.0):
    return fields(2, sides(scale, 120, 120, 120))


def march_boundary_layer(u, push):
    """Marches a velocity profile downstream by columns, and returns the wall shear."""
    for j in range(1, u.shape[1]):
        u[1:-1, j] = (
            u[1:-1, j - 1]
            + (0.2 * (u[2:, j - 1] - 2 * u[1:-1, j - 1] + u[:-2, j - 1]) + push[j]) / u[1:-1, j - 1]
        )
    return 2 * u[1] - 0.5 * u[2]


def example_march_boundary_layer(scale=1.0):
    s = sides(scale, 900, 1200)
    return noise(*s), noise(s[1]) / 1000


def zebra_rows(u, f, sweeps):
    """Relaxes the odd rows and then the even rows of a batch of small grids."""
    for _ in range(sweeps):
        u[:, 1:-1:2, 1:-1] = (
            0.4 * (u[:, :-2:2, 1:-1] + u[:, 2::2, 1:-1])
            + 0.1 * (u[:, 1:-1:2, 2:] + u[:, 1:-1:2, :-2])
            + f[1:-1:2, 1:-1]
        )
        u[:, 2:-1:2, 1:-1] = (
            0.4 * (u[:, 1:-2:2, 1:-1] + u[:, 3::2, 1:-1])
            + 0.1 * (u[:, 2:-1:2, 2:] + u[:, 2:-1:2, :-2])
            + f[2:-1:2, 1:-1]
        )


def example_zebra_rows(scale=1.0):
    return noise(round(1000 * scale), 33, 33), noise(33, 33), 6


def ordinate_sweep(source, sigma, mu):
    """Step-differenced neutron transport across a slab, for all directions at once."""
    flux = np.zeros_like(source)
    for g in range(source.shape[0]):
        psi = np.ones(len(mu))
        for i in range(source.shape[1]):
            psi[:] = (source[g, i] + mu * psi) / (sigma[g, i] + mu)
            flux[g, i] = psi.sum()
    return flux


def example_ordinate_sweep(scale=1.0):
    return *fields(2, sides(scale, 50, 1500)), noise(32)


def project_velocity(u, v, p):
    """Subtracts a pressure gradient, closes the walls and measures the divergence left."""
    u[1:-1] -= p[1:] - p[:-1]
    v[:, 1:-1] -= p[:, 1:] - p[:, :-1]
    u[0] = 0
    v[:, 0] = 0
    return np.abs(u[1:] - u[:-1] + v[:, 1:] - v[:, :-1]).max()


def example_project_velocity(scale=1.0):
    n, m = sides(scale, 3000, 400)
    return noise(n + 1, m), noise(n, m + 1), noise(n, m)
