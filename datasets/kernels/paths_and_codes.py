"""Scans, iterations of each element, paths from given noise, and integer codes."""

from typing import Literal

import numpy as np


def worst_drawdown(returns):
    """The deepest fall of each portfolio from its running peak."""
    wealth = np.cumprod(1 + returns, axis=1)
    return np.max(1 - wealth / np.maximum.accumulate(wealth, axis=1), axis=1)


def example_worst_drawdown(scale=1.0, variant: Literal["C", "F"] = "C"):
    rng = np.random.default_rng(3029)
    return (np.asarray(0.02 * rng.random((round(4000 * scale), 500)) - 0.01, order=variant),)


def biquad_cascade(samples, sections):
    """Filter a few interleaved channels in place through second-order sections."""
    for s in range(len(sections)):
        b0, b1, b2, a1, a2 = sections[s]
        z1, z2 = np.zeros(samples.shape[1]), np.zeros(samples.shape[1])
        for t in range(len(samples)):
            y = b0 * samples[t] + z1
            z1 = b1 * samples[t] - a1 * y + z2
            z2 = b2 * samples[t] - a2 * y
            samples[t] = y


def example_biquad_cascade(scale=1.0):
    rng = np.random.default_rng(3030)
    sections = np.tile([0.2, 0.3, 0.1, -0.5, 0.1], (3, 1))
    return 1 + rng.random((round(22_000 * scale), 16)), sections


def carry_forward(readings, valid):
    """Fill each gap with the last good reading, and take a running mean of eight over time."""
    for t in range(1, len(readings)):
        readings[t] = np.where(valid[t], readings[t], readings[t - 1])
    totals = np.cumsum(readings, axis=0)
    return (totals[8:] - totals[:-8]) / 8


def example_carry_forward(scale=1.0):
    rng = np.random.default_rng(3031)
    shape = 200, round(8000 * scale)
    return 1 + rng.random(shape), rng.random(shape) < 0.8


def eccentric_anomalies(mean, eccentricity):
    """Solve Kepler's equation by Newton's method, freezing the orbits that have converged."""
    anomaly = mean.copy()
    for _ in range(12):
        error = anomaly - eccentricity * np.sin(anomaly) - mean
        active = np.abs(error) > 1e-13
        if not active.any():
            break
        anomaly -= np.where(active, error / (1 - eccentricity * np.cos(anomaly)), 0.0)
    return anomaly


def example_eccentric_anomalies(scale=1.0):
    rng = np.random.default_rng(3032)
    n = round(150_000 * scale)
    return 0.5 + 2 * rng.random(n), 0.6 * rng.random(n)


def gamma_series(shape, x):
    """The series of the incomplete gamma function, summed until each element converges."""
    sums = np.empty_like(x)
    for i in range(len(x)):
        term, total, a = 1 / shape, 1 / shape, shape
        while term > 1e-16 * total:
            a += 1
            term *= x[i] / a
            total += term
        sums[i] = total
    return sums * np.exp(shape * np.log(x) - x)


def example_gamma_series(scale=1.0):
    rng = np.random.default_rng(3033)
    return 2.5, np.sort(0.1 + 30 * rng.random(round(40_000 * scale)) ** 3)


def bond_yields(flows, prices, lo, hi):
    """Bisect for each bond's discount factor, valuing its cash flows by Horner's rule."""
    for _ in range(20):
        middle = 0.5 * (lo + hi)
        worth = np.zeros_like(prices)
        for year in range(flows.shape[1] - 1, -1, -1):
            worth = (worth + flows[:, year]) * middle
        dear = worth > prices
        lo[:] = np.where(dear, lo, middle)
        hi[:] = np.where(dear, middle, hi)
    return 2 / (lo + hi) - 1


def example_bond_yields(scale=1.0):
    rng = np.random.default_rng(3034)
    n = round(40_000 * scale)
    return 1 + rng.random((n, 12)), 8 + 3 * rng.random(n), np.zeros(n), np.ones(n)


def volatile_paths(noise, dt):
    """The mean price at each step of Heston paths."""
    log_price, variance = np.zeros(noise.shape[2]), np.full(noise.shape[2], 0.04)
    means = np.empty(len(noise))
    for t in range(len(noise)):
        spread = np.sqrt(np.maximum(variance, 0.0) * dt)
        log_price += spread * noise[t, 0] - 0.5 * variance * dt
        variance += 2 * (0.04 - variance) * dt + 0.1 * spread * (
            0.8 * noise[t, 1] - 0.6 * noise[t, 0]
        )
        means[t] = np.exp(log_price).mean()
    return means


def example_volatile_paths(scale=1.0):
    rng = np.random.default_rng(3035)
    return rng.standard_normal((50, 2, round(24_000 * scale))), 0.02


def ruin_times(claims, capital, premium):
    """When each insurer's reserve first runs out, and the share that is left at each time."""
    paths, horizon = claims.shape
    times = np.full(paths, horizon)
    for p in range(paths):
        reserve = capital
        for t in range(horizon):
            reserve += premium - claims[p, t]
            if reserve < 0:
                times[p] = t
                break
    return times, np.mean(times[:, None] > np.arange(horizon), axis=0)


def example_ruin_times(scale=1.0):
    rng = np.random.default_rng(3036)
    return rng.exponential(1.0, (round(9000 * scale), 250)), 12.0, 1.02


def basket_payoffs(noise, mixing, weights, strike):
    """An Asian call on a basket of correlated assets, path by path."""
    logs = np.cumsum(noise @ mixing, axis=1)
    return np.maximum((np.exp(logs) @ weights).mean(axis=1) - strike, 0.0)


def example_basket_payoffs(scale=1.0):
    rng = np.random.default_rng(3037)
    noise = rng.standard_normal((round(8000 * scale), 32, 5))
    return noise, 0.02 * np.triu(rng.random((5, 5))), np.full(5, 0.2), 0.5


def nearest_fingerprints(queries, library):
    """The least Hamming distance from each query to a library of bit strings."""
    least = np.empty(len(queries), np.uint32)
    for q in range(len(queries)):
        v = library ^ queries[q]
        v = v - ((v >> 1) & 0x55555555)
        v = (v & 0x33333333) + ((v >> 2) & 0x33333333)
        v = (((v + (v >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
        least[q] = v.sum(axis=1).min()
    return least


def example_nearest_fingerprints(scale=1.0):
    rng = np.random.default_rng(3038)
    n = round(500 * scale**0.5)
    return tuple(rng.integers(0, 2**32, (k, 8), dtype=np.uint32) for k in (n, 5 * n))


def packet_checksums(packets, table):
    """A table-driven CRC of many packets at once, a byte at a time."""
    crc = np.full(len(packets), 0xFFFFFFFF, np.uint32)
    for k in range(packets.shape[1]):
        crc = table[(crc ^ packets[:, k]) & 255] ^ (crc >> 8)
    return ~crc


def example_packet_checksums(scale=1.0):
    rng = np.random.default_rng(3039)
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ ((table & 1) * np.uint32(0xEDB88320))
    return rng.integers(0, 256, (round(30_000 * scale), 128), dtype=np.uint8), table


def morton_codes(cells):
    """Interleave the bits of three coordinates."""
    codes = np.zeros(len(cells), np.int64)
    for bit in range(12):
        for axis in range(3):
            codes |= ((cells[:, axis] >> bit) & 1) << (3 * bit + axis)
    return codes


def example_morton_codes(scale=1.0):
    rng = np.random.default_rng(3040)
    return (rng.integers(0, 4096, (round(400_000 * scale), 3)),)


def pack_nibbles(weights):
    """Quantise each block of weights to four bits by its own step, two to a byte."""
    steps = np.abs(weights).max(axis=1)
    levels = (7 * weights // steps[:, None] + 8).astype(np.uint8)
    return levels[:, 0::2] | (levels[:, 1::2] << 4), steps


def example_pack_nibbles(scale=1.0):
    rng = np.random.default_rng(3041)
    return (rng.integers(-2000, 2000, (round(60_000 * scale), 32), dtype=np.int32),)


def minhash_signatures(shingles, multipliers, offsets):
    """The least value of each of several hashes over each document, and a key for each band."""
    hashes = (shingles[:, :, None] * multipliers + offsets) >> 8
    least = hashes.min(axis=1)
    return least, least[:, 0::2] * 31 ^ least[:, 1::2]


def example_minhash_signatures(scale=1.0):
    rng = np.random.default_rng(3042)
    shingles = rng.integers(0, 2**32, (round(3000 * scale), 100), dtype=np.uint32)
    return shingles, *(rng.integers(0, 2**32, 64, dtype=np.uint32) | 1 for _ in range(2))
