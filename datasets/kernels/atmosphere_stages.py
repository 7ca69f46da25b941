"""Chains of stencils and vertical sweeps from weather and ocean models."""

import numpy as np


def sides(scale, *full):
    """A shape with `scale` times the elements of `full`."""
    return [round(n * scale ** (1 / len(full))) for n in full]


def noise(*shape, seed=0, dtype=np.float64):
    return 1 + np.random.default_rng(seed).random(shape, dtype=dtype)


def fields(count, shape, dtype=np.float64):
    return tuple(noise(*shape, seed=k, dtype=dtype) for k in range(count))


def smagorinsky_drag(u, v):
    """Eddy viscosity from the deformation, and the drag on the zonal wind."""
    stretch = u[:, 1:, 1:] - u[:, 1:, :-1] - v[:, 1:, 1:] + v[:, :-1, 1:]
    shear = u[:, 1:, 1:] - u[:, :-1, 1:] + v[:, 1:, 1:] - v[:, 1:, :-1]
    nu = 0.04 * np.sqrt(stretch**2 + shear**2)
    a, b = nu * stretch, nu * shear
    return u[:, 1:-1, 1:-1] + a[:, :-1, 1:] - a[:, :-1, :-1] + b[:, 1:, :-1] - b[:, :-1, :-1]


def example_smagorinsky_drag(scale=1.0):
    return fields(2, sides(scale, 40, 240, 300), np.float32)


def hydrostatic_push(t, dlnp, u):
    """Geopotential integrated up the first axis, and its push on the wind."""
    phi = np.zeros_like(t)
    for k in range(1, t.shape[0]):
        phi[k] = phi[k - 1] + 0.5 * (t[k] + t[k - 1]) * dlnp[k]
    u[:, :, 1:] -= 0.001 * (phi[:, :, 1:] - phi[:, :, :-1])


def example_hydrostatic_push(scale=1.0):
    s = sides(scale, 50, 180, 200)
    return noise(*s), noise(s[0]), noise(*s, seed=1)


def upwelling_from_continuity(u, v, dz):
    """Horizontal divergence, integrated along the last axis."""
    div = u[1:, :-1] - u[:-1, :-1] + v[:-1, 1:] - v[:-1, :-1]
    w = np.ones_like(div)
    for k in range(1, div.shape[2]):
        w[:, :, k] = w[:, :, k - 1] - dz[k] * div[:, :, k]
    return w


def example_upwelling_from_continuity(scale=1.0):
    s = sides(scale, 170, 170, 50)
    return *fields(2, s), noise(s[2]) / 50


def grey_longwave(t, tau):
    """Downward and upward radiation along the middle axis."""
    clear = np.exp(-tau)
    glow = (1 - clear) * t**4
    down, up = np.zeros_like(t), np.ones_like(t)
    for k in range(1, t.shape[1]):
        down[:, k] = down[:, k - 1] * clear[:, k] + glow[:, k]
    for k in range(t.shape[1] - 2, -1, -1):
        up[:, k] = up[:, k + 1] * clear[:, k] + glow[:, k]
    return up + down


def example_grey_longwave(scale=1.0):
    return fields(2, sides(scale, 100, 48, 128))


def van_leer_meridional(q, v):
    """Transport across the rows with monotonised slopes."""
    d = q[1:] - q[:-1]
    slope = (d[1:] * np.abs(d[:-1]) + np.abs(d[1:]) * d[:-1]) / (
        np.abs(d[1:]) + np.abs(d[:-1]) + 1e-9
    )
    c = v[1:-2]
    flux = c * np.where(
        c > 0, q[1:-2] + 0.5 * (1 - c) * slope[:-1], q[2:-1] - 0.5 * (1 + c) * slope[1:]
    )
    q[2:-2] -= flux[1:] - flux[:-1]


def example_van_leer_meridional(scale=1.0):
    q, v = fields(2, sides(scale, 700, 2000))
    return q, 0.3 * (v - 1.5)


def potential_vorticity_flux(u, v, h, f):
    """Vorticity over thickness at the corners of a Fortran-ordered C grid."""
    zeta = v[1:, 1:] - v[:-1, 1:] - u[1:, 1:] + u[1:, :-1]
    q = (zeta + f[1:]) / (0.25 * (h[1:, 1:] + h[:-1, 1:] + h[1:, :-1] + h[:-1, :-1]))
    mass = 0.5 * (h[1:, 1:] + h[1:, :-1]) * v[1:, 1:]
    return 0.25 * (q[:, 1:] + q[:, :-1]) * (mass[:, 1:] + mass[:, :-1])


def example_potential_vorticity_flux(scale=1.0):
    s = sides(scale, 1300, 900)
    u, v, h = fields(3, s)
    return u.T, v.T, h.T, 3 + noise(s[0])


def overturn_columns(rho):
    """Mixes each unstable pair of layers, in two passes down every column."""
    for i in range(rho.shape[0]):
        for _ in range(2):
            for k in range(rho.shape[1] - 1):
                if rho[i, k] > rho[i, k + 1]:
                    mean = 0.5 * (rho[i, k] + rho[i, k + 1])
                    rho[i, k] = mean
                    rho[i, k + 1] = mean


def example_overturn_columns(scale=1.0):
    return (noise(round(20_000 * scale), 40) + 0.7 * np.arange(40),)


def falling_rain(q, rho, steps):
    """Sedimentation through the levels, and what reaches the ground."""
    ground = np.zeros(q.shape[1])
    for _ in range(steps):
        above = np.zeros(q.shape[1])
        for k in range(q.shape[0]):
            leaving = 0.1 * q[k] * np.sqrt(q[k] / rho[k])
            q[k] += above - leaving
            above[:] = leaving
        ground += above
    return ground


def example_falling_rain(scale=1.0):
    return noise(30, round(20_000 * scale)), noise(30), 4


def isopycnal_slopes(t, s, wet):
    """Density from a polynomial, and its clipped slopes at wet points."""
    rho = 0.8 * s - t * (0.05 + t * (0.006 - 0.0001 * t)) - 0.002 * s * t
    dz = np.maximum(rho[1:-1, 1:-1, 1:] - rho[1:-1, 1:-1, :-1], 0.1)
    sx = np.clip((rho[2:, 1:-1, 1:] - rho[:-2, 1:-1, 1:]) / dz, -1, 1)
    sy = np.clip((rho[1:-1, 2:, 1:] - rho[1:-1, :-2, 1:]) / dz, -1, 1)
    return sx * wet[1:-1, 1:-1, 1:], sy * wet[1:-1, 1:-1, 1:]


def example_isopycnal_slopes(scale=1.0):
    t, s, w = fields(3, sides(scale, 160, 160, 48))
    return t, s, w > 1.3


def zonal_eddy_heat(v, t):
    """Eddy heat transport at the faces between latitudes, for each time and level."""
    face = 0.5 * (t[:, :, 1:] + t[:, :, :-1])
    eddy = face - face.mean(axis=3, keepdims=True)
    return (eddy * v[:, :, 1:]).mean(axis=3)


def example_zonal_eddy_heat(scale=1.0):
    t = noise(4, *sides(scale, 20, 120, 240))
    return t * t, t
