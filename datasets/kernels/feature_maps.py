"""Convolutions, pooling and recurrent cells on feature maps."""

import numpy as np


def positive(rng, *shape, dtype=np.float64):
    """Values between 0.5 and 1.5."""
    return rng.random(shape, dtype=dtype) + 0.5


def singles(rng, *shape):
    return positive(rng, *shape, dtype=np.float32)


def depthwise_strided_relu6(x, taps):
    """A depthwise filter with stride two on channel-last maps, clipped."""
    n = (x.shape[0] - 1) // 2
    out = np.zeros((n, n, x.shape[2]), dtype=x.dtype)
    for i in range(3):
        for j in range(3):
            out += x[i : i + 2 * n : 2, j : j + 2 * n : 2] * taps[i, j]
    return np.clip(out, 0, 6)


def example_depthwise_strided_relu6(scale=1.0):
    rng = np.random.default_rng(400)
    n = 2 * round(180 * scale**0.5) + 1
    return singles(rng, n, n, 48), singles(rng, 3, 3, 48)


def waveform_encoder(audio, filters):
    """A strided bank of learned filters, one output position at a time."""
    width = filters.shape[1]
    out = np.empty((len(filters), (len(audio) - width) // 10))
    for t in range(out.shape[1]):
        out[:, t] = np.log1p(np.abs((filters * audio[10 * t : 10 * t + width]).sum(axis=1)))
    return out


def example_waveform_encoder(scale=1.0):
    rng = np.random.default_rng(401)
    return positive(rng, round(150_000 * scale) + 40), positive(rng, 24, 40)


def cross_channel_response(x):
    """Local response normalisation over a sliding window of channels."""
    out = np.empty_like(x)
    for c in range(x.shape[1]):
        energy = (x[:, max(c - 2, 0) : c + 3] ** 2).sum(axis=1)
        out[:, c] = x[:, c] / (2 + 0.1 * energy) ** 0.75
    return out


def example_cross_channel_response(scale=1.0):
    rng = np.random.default_rng(402)
    n = round(110 * scale**0.5)
    return (singles(rng, 4, 32, n, n),)


def generalised_mean_descriptor(maps):
    """Cubic-mean pooling of channel-last maps to descriptors of unit length."""
    pooled = (np.maximum(maps, 1e-6) ** 3).mean(axis=(1, 2)) ** (1 / 3)
    return pooled / np.sqrt((pooled**2).sum(axis=1, keepdims=True))


def example_generalised_mean_descriptor(scale=1.0):
    rng = np.random.default_rng(403)
    n = round(140 * scale**0.5)
    return (singles(rng, 2 * n, 7, 7, 3 * n),)


def selective_state_scan(x, step, decay, drive, read):
    """A state-space layer whose step depends on the input."""
    state, out = np.zeros_like(decay), np.empty_like(x)
    for t in range(len(x)):
        state = np.exp(-step[t][:, None] * decay) * state + x[t][:, None] * drive[t]
        out[t] = (state * read[t]).sum(axis=1)
    return out


def example_selective_state_scan(scale=1.0):
    rng = np.random.default_rng(404)
    n = round(256 * scale**0.5)
    return (
        singles(rng, 3 * n, n),
        singles(rng, 3 * n, n),
        singles(rng, n, 16),
        singles(rng, 3 * n, 16),
        singles(rng, 3 * n, 16),
    )


def minimal_gated_sequence(inputs, gate_weights, state_weights):
    """A minimal gated recurrent unit run over one sequence."""
    h, out = np.zeros(inputs.shape[2]), np.empty_like(inputs[0])
    for t in range(inputs.shape[1]):
        gate = 1 / (1 + np.exp(-inputs[0, t] - gate_weights @ h))
        h = (1 - gate) * h + gate * np.tanh(inputs[1, t] + state_weights @ (gate * h))
        out[t] = h
    return out


def example_minimal_gated_sequence(scale=1.0):
    rng = np.random.default_rng(405)
    return (
        positive(rng, 2, round(3000 * scale), 64),
        positive(rng, 64, 64) / 64,
        positive(rng, 64, 64) / 64,
    )


def capsule_agreement(votes, coupling):
    """One round of routing between capsules."""
    total = (coupling[:, :, :, None] * votes).sum(axis=1)
    length = (total**2).sum(axis=2, keepdims=True)
    squashed = total * np.sqrt(length) / (1 + length)
    return (votes * squashed[:, None]).sum(axis=3)


def example_capsule_agreement(scale=1.0):
    rng = np.random.default_rng(406)
    n = round(160 * scale**0.5)
    return singles(rng, n, n, 10, 16), singles(rng, n, n, 10)


def subpixel_shuffle(planes, skip):
    """Interleave four planes into an image of twice the size, over a skip connection."""
    out = np.empty((3, 2 * skip.shape[1], 2 * skip.shape[2]), dtype=skip.dtype)
    for i in range(2):
        for j in range(2):
            out[:, i::2, j::2] = planes[:, i, j] + skip
    return out


def example_subpixel_shuffle(scale=1.0):
    rng = np.random.default_rng(407)
    n = round(560 * scale**0.5)
    return singles(rng, 3, 2, 2, n, n), singles(rng, 3, n, n)


def quantise_weight_columns(weights):
    """Eight-bit codes with one step size for each column."""
    step = np.abs(weights).max(axis=0) / 127
    return np.rint(weights / step).astype(np.int8), step


def example_quantise_weight_columns(scale=1.0):
    rng = np.random.default_rng(408)
    n = round(1700 * scale**0.5)
    return (np.asfortranarray(positive(rng, n, n)),)


def adaptive_volume_pool(volume):
    """The mean and the peak of each channel in each of 4 by 4 columns of a volume."""
    _, channels, h, w = volume.shape
    out = np.empty((2, channels, 4, 4))
    for i in range(4):
        for j in range(4):
            cell = volume[:, :, i * h // 4 : (i + 1) * h // 4, j * w // 4 : (j + 1) * w // 4]
            out[0, :, i, j] = cell.mean(axis=(0, 2, 3))
            out[1, :, i, j] = cell.max(axis=(0, 2, 3))
    return out


def example_adaptive_volume_pool(scale=1.0):
    rng = np.random.default_rng(409)
    n = round(150 * scale**0.5)
    return (positive(rng, 8, 16, n, n),)
