"""Steps in training a network: normalisations, losses, optimisers and backward passes."""

import numpy as np


def positive(rng, *shape, dtype=np.float64):
    """Values between 0.5 and 1.5."""
    return rng.random(shape, dtype=dtype) + 0.5


def singles(rng, *shape):
    return positive(rng, *shape, dtype=np.float32)


def batch_norm_backward(upstream, unit, gain):
    """Gradients of a batch normalisation of channel-first maps."""
    shift = upstream.mean(axis=(0, 2, 3), keepdims=True)
    stretch = (upstream * unit).mean(axis=(0, 2, 3), keepdims=True)
    return gain * (upstream - shift - unit * stretch), stretch


def example_batch_norm_backward(scale=1.0):
    rng = np.random.default_rng(400)
    n = round(40 * scale ** (1 / 3))
    c = round(48 * scale ** (1 / 3))
    return singles(rng, 32, c, n, n), singles(rng, 32, c, n, n), singles(rng, c, 1, 1)


def group_norm_channels_last(x, gain):
    """Normalise each group of four channels over the pixels of each image."""
    centred = x - x.mean(axis=(1, 3), keepdims=True)
    return gain * centred / np.sqrt((centred**2).mean(axis=(1, 3), keepdims=True) + 1e-5)


def example_group_norm_channels_last(scale=1.0):
    rng = np.random.default_rng(401)
    return positive(rng, 6, round(9000 * scale), 8, 4), positive(rng, 8, 4)


def adam_clipped_update(weights, gradient, first, second):
    """An Adam step in place, after clipping the norm of the gradient."""
    clipped = gradient / max(1.0, np.sqrt(np.sum(gradient**2)))
    first[:] = 0.9 * first + 0.1 * clipped
    second[:] = 0.999 * second + 0.001 * clipped**2
    weights -= 1e-3 * first / (np.sqrt(second) + 1e-8)


def example_adam_clipped_update(scale=1.0):
    rng = np.random.default_rng(402)
    n = round(800_000 * scale)
    return positive(rng, n), positive(rng, n), positive(rng, n), positive(rng, n)


def adafactor_update(weights, gradient):
    """A step scaled by second moments that are factored by row and column."""
    squares = gradient**2 + 1e-12
    rows, columns = squares.mean(axis=1), squares.mean(axis=0)
    weights -= 0.01 * gradient / np.sqrt(rows[:, None] * columns / rows.mean())


def example_adafactor_update(scale=1.0):
    rng = np.random.default_rng(403)
    n = round(900 * scale**0.5)
    return singles(rng, n, 3 * n), singles(rng, n, 3 * n)


def soft_dice_loss(predicted, truth):
    """The overlap loss of each of three classes over a batch of volumes."""
    shared = (predicted * truth).sum(axis=(0, 1, 2, 3))
    return 1 - 2 * shared / (predicted.sum(axis=(0, 1, 2, 3)) + truth.sum(axis=(0, 1, 2, 3)))


def example_soft_dice_loss(scale=1.0):
    rng = np.random.default_rng(404)
    n = round(72 * scale ** (1 / 3))
    return positive(rng, 2, n, n, n, 3), positive(rng, 2, n, n, n, 3)


def focal_loss_and_slope(logits, positive):
    """The focal loss of a detector with rare positives, and its gradient."""
    sign = np.where(positive, 1.0, -1.0)
    p = 1 / (1 + np.exp(-sign * logits))
    return -np.sum((1 - p) ** 2 * np.log(p)), sign * (1 - p) ** 2 * (2 * p * np.log(p) + p - 1)


def example_focal_loss_and_slope(scale=1.0):
    rng = np.random.default_rng(405)
    n = round(8000 * scale)
    return positive(rng, n, 80), positive(rng, n, 80) > 1.48


def triplet_margin_pull(anchor, near, far):
    """The anchor's gradient of a triplet loss, one example at a time."""
    out = np.zeros_like(anchor)
    for i in range(len(anchor)):
        gap = np.sum((anchor[i] - near[i]) ** 2) - np.sum((anchor[i] - far[i]) ** 2)
        if gap + 0.2 > 0:
            out[i] = 2 * (far[i] - near[i])
    return out


def example_triplet_margin_pull(scale=1.0):
    rng = np.random.default_rng(406)
    n = round(5000 * scale)
    return positive(rng, n, 192), positive(rng, n, 192), positive(rng, n, 192)


def depthwise_taps_backward(x, upstream):
    """The gradient of the taps of a channel-first depthwise filter."""
    c, h, w = upstream.shape
    out = np.zeros((c, 3, 3))
    for i in range(3):
        for j in range(3):
            out[:, i, j] = (x[:, i : i + h, j : j + w] * upstream).sum(axis=(1, 2))
    return out


def example_depthwise_taps_backward(scale=1.0):
    rng = np.random.default_rng(407)
    n = round(130 * scale ** (1 / 3))
    c = round(64 * scale ** (1 / 3))
    return positive(rng, c, n + 2, n + 2), positive(rng, c, n, n)


def route_to_pool_winners(x, upstream):
    """The backward pass of a maximum over runs of four samples, with ties shared."""
    winners = x == x.max(axis=2, keepdims=True)
    return winners * (upstream / winners.sum(axis=2))[:, :, None]


def example_route_to_pool_winners(scale=1.0):
    rng = np.random.default_rng(408)
    n = round(1000 * scale**0.5)
    return singles(rng, n, n, 4), singles(rng, n, n)


def leaky_units_through_time(states, upstream, keep):
    """Backpropagation through independent recurrent units, batch first."""
    carry, slope = np.zeros_like(states[:, 0]), np.zeros_like(keep)
    for t in range(states.shape[1] - 1, 0, -1):
        carry = (upstream[:, t] + carry * keep) * (1 - states[:, t] ** 2)
        slope += (carry * states[:, t - 1]).sum(axis=0)
    return carry, slope


def example_leaky_units_through_time(scale=1.0):
    rng = np.random.default_rng(409)
    t = round(200 * scale ** (1 / 3))
    n = round(96 * scale ** (1 / 3))
    return 0.5 * positive(rng, n, t, n), positive(rng, n, t, n), 0.5 * positive(rng, n)


def diagonal_mixture_step(x, means, precision):
    """Responsibilities in a diagonal Gaussian mixture, and the new weights."""
    density = np.exp(-0.5 * ((x[:, None] - means) ** 2 * precision).sum(axis=2))
    share = density / density.sum(axis=1, keepdims=True)
    return share, share.mean(axis=0)


def example_diagonal_mixture_step(scale=1.0):
    rng = np.random.default_rng(410)
    return positive(rng, round(60_000 * scale), 5), positive(rng, 7, 5), positive(rng, 7, 5)


def exponential_mixture_rounds(waits, rates, weights):
    """Rounds of expectation and maximisation for a mixture of three waiting times."""
    for _ in range(5):
        share = (weights * rates)[:, None] * np.exp(-rates[:, None] * waits)
        share /= share.sum(axis=0)
        mass = share.sum(axis=1)
        rates[:] = mass / (share * waits).sum(axis=1)
        weights[:] = mass / len(waits)


def example_exponential_mixture_rounds(scale=1.0):
    rng = np.random.default_rng(411)
    return rng.exponential(size=round(90_000 * scale)), positive(rng, 3), positive(rng, 3)
