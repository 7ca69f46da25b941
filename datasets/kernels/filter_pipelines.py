"""Filters of several stages on images, volumes and video."""

import numpy as np


def sides(scale, *full):
    """A shape with `scale` times the elements of `full`."""
    return [round(n * scale ** (1 / len(full))) for n in full]


def noise(*shape, seed=0, dtype=np.float64):
    return 1 + np.random.default_rng(seed).random(shape, dtype=dtype)


def fields(count, shape, dtype=np.float64):
    return tuple(noise(*shape, seed=k, dtype=dtype) for k in range(count))


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def restrict2d__thumbnail(rgb):
    """Blurs and halves an 8-bit image with its channels last."""
    a = rgb.astype(np.uint16)
    rows = a[:-2:2] + 2 * a[1:-1:2] + a[2::2]
    both = rows[:, :-2:2] + 2 * rows[:, 1:-1:2] + rows[:, 2::2]
    return ((both + 8) >> 4).astype(np.uint8)


def example_restrict2d__thumbnail(scale=1.0):
    return (pixels(*sides(scale, 1500, 2000), 3),)


def pyramid_band(x):
    """One level of a Laplacian pyramid, with the channels first."""
    low = 0.25 * (x[:, ::2, ::2] + x[:, 1::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, 1::2])
    band = np.empty_like(x)
    for a in range(2):
        for b in range(2):
            band[:, a::2, b::2] = x[:, a::2, b::2] - low
    return low, band


def example_pyramid_band(scale=1.0):
    n, m = sides(scale, 500, 600)
    return (noise(3, 2 * n, 2 * m, dtype=np.float32),)


def separable_volume_blur(x, taps):
    """Applies the same taps along each axis of a volume."""
    r = len(taps) - 1
    n, m, p = x.shape
    a = np.zeros((n - r, m, p), dtype=x.dtype)
    b = np.zeros((n - r, m - r, p), dtype=x.dtype)
    c = np.zeros((n - r, m - r, p - r), dtype=x.dtype)
    for k in range(r + 1):
        a += taps[k] * x[k : k + n - r]
    for k in range(r + 1):
        b += taps[k] * a[:, k : k + m - r]
    for k in range(r + 1):
        c += taps[k] * b[:, :, k : k + p - r]
    return c


def example_separable_volume_blur(scale=1.0):
    return noise(*sides(scale, 128, 128, 128), dtype=np.float32), noise(5, dtype=np.float32)


def median_of_medians(x):
    """A separable three-by-three median of an 8-bit image."""
    a, b, c = x[:, :-2], x[:, 1:-1], x[:, 2:]
    m = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.maximum(np.minimum(m[:-2], m[1:-1]), np.minimum(np.maximum(m[:-2], m[1:-1]), m[2:]))


def example_median_of_medians(scale=1.0):
    return (pixels(*sides(scale, 3000, 4000)),)


def grow_region3d(seed, allowed, steps):
    """Dilates a boolean region one axis at a time, inside a mask."""
    for _ in range(steps):
        grown = seed.copy()
        grown[1:-1] |= seed[2:] | seed[:-2]
        grown[:, 1:-1] |= seed[:, 2:] | seed[:, :-2]
        grown[:, :, 1:-1] |= seed[:, :, 2:] | seed[:, :, :-2]
        seed[:] = grown & allowed


def example_grow_region3d(scale=1.0):
    x = pixels(*sides(scale, 120, 160, 200))
    return x < 3, x < 180, 4


def bin_bayer(raw, gains):
    """Turns each cell of a colour mosaic into one balanced, gamma-coded pixel."""
    rgb = np.empty((raw.shape[0] // 2, raw.shape[1] // 2, 3), dtype=np.float32)
    rgb[..., 0] = raw[::2, ::2]
    rgb[..., 1] = 0.5 * raw[::2, 1::2] + 0.5 * raw[1::2, ::2]
    rgb[..., 2] = raw[1::2, 1::2]
    return np.sqrt(np.minimum(rgb * gains, 255))


def example_bin_bayer(scale=1.0):
    n, m = sides(scale, 900, 1200)
    return pixels(2 * n, 2 * m), noise(3, dtype=np.float32)


def perona_malik_colour(x, steps):
    """Edge-preserving smoothing, with one conductance for all the channels."""
    for _ in range(steps):
        d = x[1:] - x[:-1]
        flow = 0.2 * d * np.exp(-(d * d).sum(axis=2, keepdims=True))
        x[1:-1] += flow[1:] - flow[:-1]
        e = x[:, 1:] - x[:, :-1]
        side = 0.2 * e * np.exp(-(e * e).sum(axis=2, keepdims=True))
        x[:, 1:-1] += side[:, 1:] - side[:, :-1]


def example_perona_malik_colour(scale=1.0):
    return noise(*sides(scale, 400, 500), 3, dtype=np.float32), 3


def stereo_cost_volume(left, right, shifts):
    """The least windowed absolute difference over a range of disparities."""
    n, m = left.shape
    best = np.full((n - 2, m - shifts - 2), 9.0, dtype=np.float32)
    for d in range(shifts):
        e = np.abs(left[:, : m - shifts] - right[:, d : d + m - shifts])
        rows = e[:-2] + e[1:-1] + e[2:]
        best[:] = np.minimum(best, rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])
    return best


def example_stereo_cost_volume(scale=1.0):
    return *fields(2, sides(scale, 600, 900), np.float32), 16


def lifting_wavelet(x):
    """The integer 5/3 wavelet in place, along the rows and then the columns."""
    x[:, 1:-1:2] -= (x[:, :-2:2] + x[:, 2::2]) >> 1
    x[:, 2:-1:2] += (x[:, 1:-2:2] + x[:, 3::2] + 2) >> 2
    x[1:-1:2] -= (x[:-2:2] + x[2::2]) >> 1
    x[2:-1:2] += (x[1:-2:2] + x[3::2] + 2) >> 2


def example_lifting_wavelet(scale=1.0):
    n, m = sides(scale, 900, 900)
    return (pixels(2 * n + 1, 2 * m + 1).astype(np.int32),)


def video_motion_energy(clips):
    """Smoothed frame differences of a batch of colour clips, averaged for each frame."""
    d = clips[:, 1:].astype(np.float32) - clips[:, :-1]
    s = d[:, :, 1:] + d[:, :, :-1]
    t = s[:, :, :, 1:] + s[:, :, :, :-1]
    return (t * t).mean(axis=(2, 3, 4))


def example_video_motion_energy(scale=1.0):
    return (pixels(2, *sides(scale, 24, 160, 200), 3),)


def horn_schunck_flow(gx, gy, gt, steps):
    """Iterates smooth optical flow from the derivatives of a pair of frames."""
    u = np.zeros((gx.shape[0] + 2, gx.shape[1] + 2), dtype=gx.dtype)
    v = np.zeros_like(u)
    for _ in range(steps):
        a = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        b = 0.25 * (v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2])
        miss = (gx * a + gy * b + gt) / (10 + gx * gx + gy * gy)
        u[1:-1, 1:-1] = a - gx * miss
        v[1:-1, 1:-1] = b - gy * miss
    return u, v


def example_horn_schunck_flow(scale=1.0):
    return *fields(3, sides(scale, 480, 640), np.float32), 10
