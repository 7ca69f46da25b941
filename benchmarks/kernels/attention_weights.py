"""A scaled and biased softmax over the last axis of a batch of heads."""

import numpy as np


def attention_weights(scores, bias, scale):
    logits = scores * scale + bias
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def example_attention_weights(size="cache"):
    batch, heads, n = {"cache": (6, 8, 120), "memory": (12, 12, 280)}[size]
    random = np.random.default_rng(0)
    scores = random.standard_normal((batch, heads, n, n), np.float32)
    return scores, random.standard_normal((heads, n, n), np.float32), 0.125


def cost(scores, bias, scale):
    return 7 * scores.size, 2 * scores.nbytes + bias.nbytes
