"""Small functions with each kind of parallelism."""

import numpy as np


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[0, 0] += u[1, 1]


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def moments(x):
    return x.sum(), (x * x).max(), (x > 2).any(), x.sum(axis=0)


def product(a, b):
    return a @ b


def routes(a, b, out):
    for i in range(a.shape[0]):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                out[i, j] = min(out[i, j], a[i, k] + b[j, k])


def scatter(where, weights, total, least):
    for i in range(len(where)):
        total[where[i]] += weights[i]
        least[where[i]] = min(least[where[i]], weights[i])


def sparse(first, column, entry, x):
    out = np.zeros(len(first) - 1)
    for row in range(len(out)):
        for k in range(first[row], first[row + 1]):
            out[row] += entry[k] * x[column[k]]
    return out


def smooth_rows(a):
    out = np.empty_like(a)
    for i in range(len(a)):
        row = np.cumsum(a[i])
        for j in range(a.shape[1]):
            out[i, j] = row[j - 1] + row[j]
    return out


def recurrence(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = 0.5 * out[i - 1] + np.sin(x[i])
    return out


def scale(x, y):
    x *= 2
    return x + y
