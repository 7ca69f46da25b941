"""Classify the pixels of a multispectral image with a Gaussian naive Bayes model."""

import numpy as np


def class_probabilities(pixels, means, deviations, priors):
    """For each pixel, the probability of each kind of land cover."""
    z = (pixels[:, None, :] - means[None, :, :]) / deviations[None, :, :]
    score = np.log(priors) - np.log(deviations).sum(axis=1) - 0.5 * (z**2).sum(axis=2)
    weight = np.exp(score - score.max(axis=1, keepdims=True))
    return weight / weight.sum(axis=1, keepdims=True)


def example_class_probabilities():
    rng = np.random.default_rng(0)
    classes, bands = 16, 12
    means = rng.uniform(0.2, 0.8, (classes, bands))
    deviations = rng.uniform(0.15, 0.25, (classes, bands))
    truth = rng.integers(0, classes, 50_000)
    pixels = rng.normal(means[truth], deviations[truth])
    return pixels, means, deviations, np.full(classes, 1 / classes)


if __name__ == "__main__":
    confidence = class_probabilities(*example_class_probabilities()).max(axis=1)
    print(f"pixels classified with 90% confidence: {(confidence > 0.9).mean():.0%}")
