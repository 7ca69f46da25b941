"""Time loops over coupled, staggered and batched grids."""

import numpy as np


def sides(scale, *full):
    """A shape with `scale` times the elements of `full`."""
    return [round(n * scale ** (1 / len(full))) for n in full]


def noise(*shape, seed=0, dtype=np.float64):
    return 1 + np.random.default_rng(seed).random(shape, dtype=dtype)


def fields(count, shape, dtype=np.float64):
    return tuple(noise(*shape, seed=k, dtype=dtype) for k in range(count))


def exner_riverbed(bed, surface, supply):
    """A river bed moved by the sediment that the flow carries, fed at one end."""
    load = np.empty(len(bed) + 1)
    for t in range(len(supply)):
        speed = 1 / (surface - bed)
        load[0] = supply[t]
        load[1:] = speed**3
        bed -= 0.01 * (load[1:] - load[:-1])


def example_exner_riverbed(scale=1.0):
    return noise(round(200_000 * scale)), 3.0, noise(20, seed=1) / 4


def axon_bundle(v, w, steps):
    """FitzHugh-Nagumo cables with sealed ends, one to a row."""
    for _ in range(steps):
        c = v[:, 1:-1]
        v[:, 1:-1] = c + 0.2 * (v[:, 2:] - 2 * c + v[:, :-2]) + 0.02 * (c - c**3 / 3 - w[:, 1:-1])
        v[:, 0] = v[:, 1]
        v[:, -1] = v[:, -2]
        w += 0.002 * (v + 0.7 - 0.8 * w)


def example_axon_bundle(scale=1.0):
    return *fields(2, sides(scale, 2000, 200)), 10


def lorenz96_members(x, steps):
    """Midpoint steps of an ensemble of short rings."""
    for _ in range(steps):
        h = x + 0.005 * ((np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + 8)
        x = x + 0.01 * ((np.roll(h, -1, 1) - np.roll(h, 2, 1)) * np.roll(h, 1, 1) - h + 8)
    return x


def example_lorenz96_members(scale=1.0):
    return noise(round(6000 * scale), 40), 8


def duct_acoustics(p, u, v, w, steps):
    """Pressure and staggered velocities in a long, narrow duct."""
    for _ in range(steps):
        u[1:-1] -= 0.1 * (p[1:] - p[:-1])
        v[:, 1:-1] -= 0.1 * (p[:, 1:] - p[:, :-1])
        w[:, :, 1:-1] -= 0.1 * (p[:, :, 1:] - p[:, :, :-1])
        p -= 0.1 * (u[1:] - u[:-1] + v[:, 1:] - v[:, :-1] + w[:, :, 1:] - w[:, :, :-1])


def example_duct_acoustics(scale=1.0):
    n = round(3000 * scale)
    return noise(n, 10, 10), noise(n + 1, 10, 10), noise(n, 11, 10), noise(n, 10, 11), 5


def lax_wendroff_tube(q, steps):
    """Richtmyer's two steps for isothermal gas, with the components last."""
    f = np.empty_like(q)
    for _ in range(steps):
        f[:, 0] = q[:, 1]
        f[:, 1] = q[:, 1] ** 2 / q[:, 0] + q[:, 0]
        h = 0.5 * (q[1:] + q[:-1]) - 0.02 * (f[1:] - f[:-1])
        g = h[:, 1] ** 2 / h[:, 0] + h[:, 0]
        q[1:-1, 0] -= 0.04 * (h[1:, 1] - h[:-1, 1])
        q[1:-1, 1] -= 0.04 * (g[1:] - g[:-1])


def example_lax_wendroff_tube(scale=1.0):
    return noise(round(200_000 * scale), 2), 5


def fin_until_steady(t, limit):
    """A cooling fin, stepped until the largest change is small."""
    for _ in range(limit):
        new = 0.2 * (t[2:, 1:-1] + t[:-2, 1:-1] + t[1:-1, 2:] + t[1:-1, :-2]) + 0.3
        change = np.max(np.abs(new - t[1:-1, 1:-1]))
        t[1:-1, 1:-1] = new
        if change < 1e-6:
            break


def example_fin_until_steady(scale=1.0):
    return noise(*sides(scale, 200, 2000)), 12


def ringing_plate(w, old, steps):
    """A clamped Kirchhoff plate in single precision, with swapped time levels."""
    for _ in range(steps):
        m = w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]
        b = m[2:, 1:-1] + m[:-2, 1:-1] + m[1:-1, 2:] + m[1:-1, :-2] - 4 * m[1:-1, 1:-1]
        old[2:-2, 2:-2] = 2 * w[2:-2, 2:-2] - old[2:-2, 2:-2] - 0.002 * b
        w, old = old, w


def example_ringing_plate(scale=1.0):
    w = noise(*sides(scale, 900, 900), dtype=np.float32)
    return w, w.copy(), 8


def plume_species(c, decay, source, steps):
    """Several tracers carried downwind, mixed upwards and emitted at the ground."""
    for _ in range(steps):
        c[:, 1:] -= 0.3 * (c[:, 1:] - c[:, :-1])
        c[..., 1:-1] += 0.1 * (c[..., 2:] - 2 * c[..., 1:-1] + c[..., :-2])
        c[..., 0] += source
        c *= decay[:, None, None, None]


def example_plume_species(scale=1.0):
    s = sides(scale, 70, 70, 30)
    return noise(4, *s), noise(4) / 2, noise(4, *s[:2]), 5


def motorway_counts(rho, steps):
    """Godunov's scheme for traffic on three lanes, with the total at each step."""
    cars = np.zeros(steps)
    for t in range(steps):
        demand = np.minimum(rho[:, :-1], 0.5)
        supply = np.maximum(rho[:, 1:], 0.5)
        flow = np.minimum(demand * (1 - demand), supply * (1 - supply))
        rho[:, 1:-1] -= 0.5 * (flow[:, 1:] - flow[:, :-1])
        cars[t] = rho.sum()
    return cars


def example_motorway_counts(scale=1.0):
    return noise(3, round(100_000 * scale)) / 2, 12


def sandpile_topples(z, steps):
    """Parallel toppling of a pile of integer grains."""
    for _ in range(steps):
        fall = z // 4
        z -= 4 * fall
        z[1:] += fall[:-1]
        z[:-1] += fall[1:]
        z[:, 1:] += fall[:, :-1]
        z[:, :-1] += fall[:, 1:]


def example_sandpile_topples(scale=1.0):
    return (6 * noise(*sides(scale, 700, 700))).astype(np.int32), 10


def oscillator_lattice(phase, rate, steps):
    """Kuramoto oscillators coupled to their neighbours on a torus."""
    for _ in range(steps):
        down = np.sin(np.roll(phase, -1, 0) - phase)
        right = np.sin(np.roll(phase, -1, 1) - phase)
        phase += 0.05 * (rate + down - np.roll(down, 1, 0) + right - np.roll(right, 1, 1))


def example_oscillator_lattice(scale=1.0):
    return *fields(2, sides(scale, 300, 300)), 5
