"""`max` takes no axis, so each row is done in loops."""

import numpy as np
from numba import prange


def softmax(scores, bias, scale, out):
    top, total = np.float32(-3e38), np.float32(0)
    for k in range(len(out)):
        out[k] = scores[k] * scale + bias[k]
        top = max(top, out[k])
    for k in range(len(out)):
        out[k] = np.exp(out[k] - top)
        total += out[k]
    for k in range(len(out)):
        out[k] /= total


def attention_weights(scores, bias, scale):
    out = np.empty_like(scores)
    for b in prange(scores.shape[0]):
        for h in range(scores.shape[1]):
            for i in range(scores.shape[2]):
                softmax(scores[b, h, i], bias[h, i], np.float32(scale), out[b, h, i])
    return out
