"""Pipelines in which each element stands alone."""

import math

import numpy as np


def vapour_pressure(celsius):
    return 6.112 * np.exp(17.62 * celsius / (243.12 + celsius))


def equivalent_temperature(celsius, humidity, pressure):
    vapour = humidity * vapour_pressure(celsius)
    mixing = 0.622 * vapour / (pressure - vapour)
    return (celsius + 273.15 + 2490 * mixing) * np.exp(0.286 * np.log(1000 / pressure))


def example_equivalent_temperature(scale=1.0):
    rng = np.random.default_rng(51)
    n = round(1_200_000 * scale)
    return rng.uniform(-20, 35, n), rng.random(n), rng.uniform(500, 1020, n)


def planck_table(wavelength, temperature):
    x = 14388.0 / (wavelength[None, :] * temperature[:, None])
    return 1.191e8 / wavelength**5 / (np.exp(x) - 1)


def example_planck_table(scale=1.0):
    rng = np.random.default_rng(52)
    n = round(2500 * scale**0.5)
    return rng.uniform(3, 15, n), rng.uniform(200, 900, n)


def compress_dynamics(level, knee):
    loud = level > knee
    level[loud] = knee * (1 + np.log(level[loud] / knee))


def example_compress_dynamics(scale=1.0):
    rng = np.random.default_rng(53)
    return 0.01 + rng.random(round(4_000_000 * scale), dtype=np.float32), 0.4


def drift_and_kick(position, velocity, force, dt):
    velocity += dt * force
    position += dt * velocity


def example_drift_and_kick(scale=1.0):
    rng = np.random.default_rng(54)
    shape = (round(700_000 * scale), 3)
    return rng.random(shape), rng.random(shape), rng.random(shape), 0.01


def mix_keys(keys, out):
    """An integer hash."""
    h = ((keys >> 16) ^ keys) * 73244475 & 2147483647
    h = ((h >> 16) ^ h) * 73244475 & 2147483647
    out[:] = (h >> 16) ^ h


def example_mix_keys(scale=1.0):
    rng = np.random.default_rng(55)
    keys = rng.integers(0, 2**31, round(4_000_000 * scale))
    return keys, np.ones_like(keys)


def collatz_lengths(starts):
    """The work for each element depends on its value."""
    lengths = np.zeros_like(starts)
    for i in range(len(starts)):
        value = starts[i]
        count = 0
        while value != 1:
            if value % 2 == 0:
                value = value // 2
            else:
                value = 3 * value + 1
            count += 1
        lengths[i] = count
    return lengths


def example_collatz_lengths(scale=1.0):
    rng = np.random.default_rng(56)
    return (rng.integers(1, 10**6, round(20_000 * scale)),)


def despike(trace, limit):
    """The costly branch is rare."""
    out = np.empty_like(trace)
    for i in range(len(trace)):
        value = trace[i]
        if value > limit:
            excess = math.log(1 + value - limit)
            value = limit + math.atan(excess) * math.erf(excess)
        out[i] = value
    return out


def example_despike(scale=1.0):
    rng = np.random.default_rng(68)
    return rng.exponential(1.0, round(2_000_000 * scale)), 4.0


def split_polarisations(ex, ey):
    """The circular components of a field, and its intensity."""
    left = 0.7071 * (ex + 1j * ey)
    right = 0.7071 * (ex - 1j * ey)
    return left, right, (left * left.conj() + right * right.conj()).real


def example_split_polarisations(scale=1.0):
    rng = np.random.default_rng(69)
    ex, ey = rng.random((2, round(800_000 * scale), 2)) @ np.array([1, 1j])
    return ex.copy(), ey.copy()


def calibrate_counts(counts, gain, offset, volts):
    """Much more is written than read."""
    volts[:] = gain * counts + offset


def example_calibrate_counts(scale=1.0):
    rng = np.random.default_rng(110)
    n = round(7_000_000 * scale)
    return rng.integers(0, 4096, n, dtype=np.int16), 0.002, 1.5, np.ones(n)


def gas_fluxes(density, speed, mass, momentum, energy):
    """What an isothermal gas carries, into arrays that the caller owns."""
    np.multiply(density, speed, out=mass)
    momentum[:] = density * (speed * speed + 1)
    energy[:] = density * speed * (0.5 * speed * speed + 2.5)


def example_gas_fluxes(scale=1.0):
    rng = np.random.default_rng(111)
    return tuple(rng.random(round(3_600_000 * scale), dtype=np.float32) for _ in range(5))
