"""Reductions over axes, masks and broadcasts with tiny axes."""

import numpy as np


def positive(rng, *shape, dtype=np.float64):
    """Values between 0.5 and 1.5."""
    return rng.random(shape, dtype=dtype) + 0.5


def singles(rng, *shape):
    return positive(rng, *shape, dtype=np.float32)


def heatmap_landmarks(maps):
    """The row, column and height of the peak of each map."""
    rows = maps.max(axis=3)
    return rows.argmax(axis=2), maps.max(axis=2).argmax(axis=2), rows.max(axis=2)


def example_heatmap_landmarks(scale=1.0):
    rng = np.random.default_rng(400)
    n = round(64 * scale ** (1 / 3))
    return (singles(rng, round(80 * scale ** (1 / 3)), 17, n, n),)


def ensemble_spread_by_level(forecast):
    """The variance between members, averaged over times and columns."""
    return np.sqrt(forecast.var(axis=1).mean(axis=(0, 2, 3)))


def example_ensemble_spread_by_level(scale=1.0):
    rng = np.random.default_rng(401)
    n = round(80 * scale**0.5)
    return (positive(rng, 4, 10, n, n, 12),)


def flag_saturated_sweeps(counts):
    """Which sweeps ever clip, and which sensors never respond."""
    return (counts > 4094).any(axis=(1, 2)), (counts < 8).all(axis=(0, 2))


def example_flag_saturated_sweeps(scale=1.0):
    rng = np.random.default_rng(402)
    n = round(230 * scale ** (1 / 3))
    counts = rng.integers(0, 4095, (n, n, n), dtype=np.int16)
    counts[::7, -1, n // 2], counts[:, 3::11] = 4095, 0
    return (counts,)


def clipped_exposure_stack(frames):
    """The mean of a few exposures, without each pixel's outliers."""
    keep = np.abs(frames - frames.mean(axis=0)) < 1.5 * frames.std(axis=0)
    return np.where(keep, frames, 0).sum(axis=0) / keep.sum(axis=0)


def example_clipped_exposure_stack(scale=1.0):
    rng = np.random.default_rng(403)
    n = round(520 * scale**0.5)
    return (positive(rng, 9, n, n),)


def slab_ray_entry(origins, directions, low, high):
    """Where rays enter a box, or -1 if they miss."""
    a, b = (low - origins) / directions, (high - origins) / directions
    enter, leave = np.minimum(a, b).max(axis=1), np.maximum(a, b).min(axis=1)
    return np.where(enter < leave, enter, -1.0)


def example_slab_ray_entry(scale=1.0):
    rng = np.random.default_rng(404)
    n = round(500_000 * scale)
    return positive(rng, n, 3), positive(rng, n, 3), positive(rng, 3) + 2, positive(rng, 3) + 4


def limit_drift_speeds(velocity, mass):
    """Remove the mean drift of particles stored by component, then cap their speeds."""
    velocity -= ((velocity * mass).sum(axis=1) / mass.sum())[:, None]
    velocity *= np.minimum(1, 0.5 / np.sqrt((velocity**2).sum(axis=0)))


def example_limit_drift_speeds(scale=1.0):
    rng = np.random.default_rng(405)
    n = round(700_000 * scale)
    return positive(rng, 3, n), positive(rng, n)


def tone_map_reinhard(rgb):
    """Compress luminance about its geometric mean, then encode as sRGB."""
    light = 0.21 * rgb[:, :, 0] + 0.72 * rgb[:, :, 1] + 0.07 * rgb[:, :, 2]
    key = 0.18 / np.exp(np.log(light).mean())
    linear = rgb * (key / (1 + key * light))[:, :, None]
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def example_tone_map_reinhard(scale=1.0):
    rng = np.random.default_rng(406)
    n = round(500 * scale**0.5)
    return (positive(rng, n, n, 4)[:, :, :3] ** 8,)


def track_legs_and_bearings(lat, lon):
    """The lengths of a few long tracks on a sphere, and the bearing of each leg."""
    a, b, turn = lat[:, :-1], lat[:, 1:], lon[:, 1:] - lon[:, :-1]
    chord = np.sin((b - a) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin(turn / 2) ** 2
    north = np.cos(a) * np.sin(b) - np.sin(a) * np.cos(b) * np.cos(turn)
    return 2 * np.arcsin(np.sqrt(chord)).sum(axis=1), np.arctan2(np.sin(turn) * np.cos(b), north)


def example_track_legs_and_bearings(scale=1.0):
    rng = np.random.default_rng(407)
    n = round(80_000 * scale)
    return positive(rng, 2, n), positive(rng, 2, n)


def relative_voxel_series(scans):
    """Move time to the last axis, as a percentage of each voxel's mean."""
    series = scans.transpose(1, 2, 3, 0).copy()
    series *= 100 / series.mean(axis=3, keepdims=True)
    return series


def example_relative_voxel_series(scale=1.0):
    rng = np.random.default_rng(408)
    n = round(36 * scale ** (1 / 3))
    return (singles(rng, 64, n, n, n),)
