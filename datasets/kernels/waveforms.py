"""Filtering, correlating and resampling sampled signals."""

import numpy as np


def positive(rng, *shape, dtype=np.float64):
    """Values between 0.5 and 1.5."""
    return rng.random(shape, dtype=dtype) + 0.5


def singles(rng, *shape):
    return positive(rng, *shape, dtype=np.float32)


def fir_bank_envelopes(signal, bank):
    """The rectified outputs of a few filters on one long signal."""
    n = len(signal) - bank.shape[1]
    out = np.zeros((len(bank), n), dtype=signal.dtype)
    for k in range(bank.shape[1]):
        out += bank[:, k, None] * signal[k : k + n]
    return np.abs(out)


def example_fir_bank_envelopes(scale=1.0):
    rng = np.random.default_rng(400)
    return singles(rng, round(250_000 * scale) + 24), singles(rng, 6, 24)


def pitch_difference_curve(frames, lags):
    """The squared difference of each frame from its delayed self, over its running mean."""
    n = frames.shape[1] - lags
    out, running = np.ones((len(frames), lags)), np.zeros(len(frames))
    for lag in range(1, lags):
        gap = ((frames[:, :n] - frames[:, lag : lag + n]) ** 2).sum(axis=1)
        running += gap
        out[:, lag] = gap * lag / running
    return out


def example_pitch_difference_curve(scale=1.0):
    rng = np.random.default_rng(401)
    return positive(rng, round(1024 * scale), 320), 64


def polyphase_stereo_upsample(audio, phases):
    """Raise the rate of a stereo signal threefold."""
    n = len(audio) - phases.shape[1]
    out = np.zeros((3 * n, 2), dtype=audio.dtype)
    for p in range(3):
        for k in range(phases.shape[1]):
            out[p::3] += phases[p, k] * audio[k : k + n]
    return out


def example_polyphase_stereo_upsample(scale=1.0):
    rng = np.random.default_rng(402)
    return singles(rng, round(200_000 * scale), 2), singles(rng, 3, 8)


def windowed_overlap_add(frames, window):
    """Join overlapping frames, and divide out the weight of the windows."""
    count, width = frames.shape
    out, weight = np.zeros(64 * (count - 1) + width), np.zeros(64 * (count - 1) + width)
    for f in range(count):
        out[64 * f : 64 * f + width] += frames[f] * window
        weight[64 * f : 64 * f + width] += window**2
    return out / weight


def example_windowed_overlap_add(scale=1.0):
    rng = np.random.default_rng(403)
    return positive(rng, round(8000 * scale), 256), np.hamming(256)


def lanczos_retime(signal, times):
    """Sample a signal at uneven times with a windowed sinc."""
    base = times.astype(np.int64)
    out, total = np.zeros_like(times), np.zeros_like(times)
    for k in range(-2, 4):
        angle = np.pi * (times - base - k)
        weight = np.sin(angle) * np.sin(angle / 3) / angle**2
        out += weight * signal[base + k]
        total += weight
    return out / total


def example_lanczos_retime(scale=1.0):
    rng = np.random.default_rng(404)
    n = round(100_000 * scale)
    return positive(rng, n + 8), np.arange(n) + 3 + rng.uniform(0.1, 0.9, n)


def normalised_lms_echo(far, heard, taps):
    """Adapt an echo canceller, sample by sample."""
    residual = np.empty_like(heard)
    for t in range(len(heard)):
        recent = far[t : t + len(taps)]
        residual[t] = heard[t] - np.sum(taps * recent)
        taps += 0.1 * residual[t] / np.sum(recent**2) * recent
    return residual


def example_normalised_lms_echo(scale=1.0):
    rng = np.random.default_rng(405)
    n = round(30_000 * scale)
    return positive(rng, n + 256) - 1, positive(rng, n), positive(rng, 256)


def dedisperse_trials(spectra, delays):
    """The peak of a pulse after undoing each trial set of channel delays."""
    n = spectra.shape[1] - 32
    series = np.zeros((len(delays), n), dtype=spectra.dtype)
    for d in range(len(delays)):
        for c in range(len(spectra)):
            series[d] += spectra[c, delays[d, c] : delays[d, c] + n]
    return series.max(axis=1) - series.mean(axis=1)


def example_dedisperse_trials(scale=1.0):
    rng = np.random.default_rng(406)
    return singles(rng, 48, round(30_000 * scale) + 32), rng.integers(0, 32, (20, 48))


def lifting_wavelet__rows(x):
    """One level of the integer 5/3 wavelet along each row, in place."""
    x[:, 1:-1:2] -= (x[:, :-2:2] + x[:, 2::2]) >> 1
    x[:, 2:-1:2] += (x[:, 1:-2:2] + x[:, 3::2] + 2) >> 2


def example_lifting_wavelet__rows(scale=1.0):
    rng = np.random.default_rng(407)
    n = round(1100 * scale**0.5)
    return (rng.integers(0, 4096, (2 * n, 2 * n + 1), dtype=np.int32),)


def segment_coherence(a, b):
    """The coherence of two sensors, from the spectra of their segments."""
    cross = (a * np.conj(b)).mean(axis=0)
    power_a, power_b = (np.abs(a) ** 2).mean(axis=0), (np.abs(b) ** 2).mean(axis=0)
    return np.abs(cross) ** 2 / (power_a * power_b)


def example_segment_coherence(scale=1.0):
    rng = np.random.default_rng(408)
    n = round(800 * scale**0.5)
    return positive(rng, n, n) + 1j * positive(rng, n, n), positive(rng, n, n) + 1j * positive(
        rng, n, n
    )


def unpack_pcm_planes(packed):
    """Split interleaved 16-bit audio into planes, each scaled to its peak."""
    planes = np.empty((6, len(packed) // 6), dtype=np.float32)
    for c in range(6):
        planes[c] = packed[c::6]
        planes[c] /= np.abs(planes[c]).max()
    return planes


def example_unpack_pcm_planes(scale=1.0):
    rng = np.random.default_rng(409)
    return (rng.integers(-30_000, 30_000, 6 * round(600_000 * scale), dtype=np.int16),)


def goertzel_tone_powers(frames, twice_cosine):
    """The power of a few tones in each frame, from a resonator for each."""
    last = np.zeros((len(frames), len(twice_cosine)))
    before = np.zeros_like(last)
    for t in range(frames.shape[1]):
        new = frames[:, t, None] + twice_cosine * last - before
        before[:] = last
        last[:] = new
    return last**2 + before**2 - twice_cosine * last * before


def example_goertzel_tone_powers(scale=1.0):
    rng = np.random.default_rng(410)
    return positive(rng, round(5000 * scale), 205), 2 * np.cos(np.linspace(0.5, 1.3, 8))
