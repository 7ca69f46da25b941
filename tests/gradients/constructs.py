"""Small functions of a matrix `a` (11 by 10) and a vector `x` (10), one for each way of writing."""

import math

import numpy as np


def while_until_small(a, x):
    count = 0
    while np.abs(x).max() > 0.05:
        x = 0.6 * np.sin(x) * np.cos(a[count % 11])
        count += 1
    return x * count


def break_and_continue(a, x):
    total = 1.0
    for i in range(len(a)):
        if a[i, 0] < -0.5:
            continue
        for j in range(len(x)):
            if j > i:
                break
            total = math.tanh(total * x[j] + a[i, j])
        if i > 6 and total > 0:
            break
    return total


def early_return(a, x):
    for row in a:
        x *= np.cos(row)
        if np.abs(x).sum() < 1.5:
            return x.sum() * row[0]
    return x[0]


def branches_on_data(a, x):
    for i in range(len(x)):
        if x[i] > a[0, i]:
            a[i] *= x[i]
        elif x[i] < -1:
            x[i] = a[i, i] ** 3
        else:
            x[i], a[i, 0] = a[i, 0] * x[i], x[i]


def overlapping_slices(a, x):
    for _ in range(3):
        x[1:] = x[:-1] * x[1:]
        a[:-2] += np.sin(a[2:]) * x
        x[:] = np.tanh(x[::-1] + x)


def three_take_turns(a, x):
    old, now, new = x, a[0].copy(), np.zeros(len(x))
    for t in range(len(a)):
        new[1:-1] = np.sin(now[2:] - now[:-2]) + 0.5 * old[1:-1] * a[t, 1:-1]
        old, now, new = now, new, old
    return now


def turns_within_turns(a, x):
    p, q = x.copy(), x * 2
    for t in range(3):
        for _ in range(t + 1):
            q[1:] = np.cos(p[:-1] * a[t, 1:])
            p, q = q, p
        p += x
    return p, q


def views_take_turns(a, x):
    u, v = x, x[::-1]
    for t in range(3):
        v[::2] = u[::2] * a[t, ::2]
        u, v = v, u
    return u


def views_write_through(a, x):
    row, flat = a[3], a.reshape(-1)
    row *= x
    flat[::7] = flat[::7] ** 2
    a.T[2] += a[:, 4] * row[1]
    return np.diagonal(a) * row


def masks(a, x):
    big = a > 0.3
    a[big] = np.log(a[big]) * 2
    x[x < 0] = 0
    return a[a < -0.2].sum(), np.where(x > 0, np.sqrt(x), a[0])


def gather_and_scatter(a, x):
    at = np.array([3, 1, 3, 0, 9, 3])
    np.add.at(x, at, a[at, 2] * x[at])
    a[at[:2]] = x**2
    x[at] = a[4, :6]
    return np.bincount(at, x[at] * a[0, :6]), a[np.argsort(x)[:4]]


def reductions(a, x):
    spread = a.std(axis=0) * a.mean() + np.linalg.norm(x) + a.var(axis=1, ddof=1)[:10]
    return spread, a.max(axis=1) * x.min(), np.prod(x), np.cumsum(a, 0), np.cumprod(x)


def contractions(a, x):
    gram = np.einsum("ki,kj->ij", a, a)
    return x @ gram @ x, np.outer(a @ x, x), np.tensordot(a, gram, 1), np.trace(gram)


def recurrent(a, x):
    state = x
    for _ in range(12):
        state = np.tanh((a @ state)[1:] - a.T @ (a @ x) / 20)
    return state


def rows_from_untouched_rows(a, x):
    for i in range(9, -1, -1):
        a[i] = x[: i + 1] @ a[: i + 1]


def rows_from_finished_rows(a, x):
    for i in range(10):
        a[i] = np.sin(x[: i + 1] @ a[: i + 1])


def _scaled(values, by=2.0):
    values *= by
    return values.sum()


def helpers_and_lists(a, x):
    parts = [_scaled(row, x[k]) for k, row in enumerate(a[:4])]
    history = []
    for _ in range(5):
        x = np.sin(x) * parts[1]
        history.append(x)
    return np.array(history), sum(parts)


def shapes_that_shrink(a, x):
    while len(x) > 1:
        x = x[1:] * x[:-1] + a[0, : len(x) - 1]
        x = np.tanh(x)
    return x


def solve_and_cholesky(a, x):
    gram = a.T @ a + np.eye(len(x))
    factor = np.linalg.cholesky(gram)
    return np.linalg.solve(gram, x), np.linalg.solve(factor, a.T), factor


def other_linear_algebra(a, x):
    square, linalg = a[:10] + 4 * np.eye(10), np.linalg
    values, vectors = linalg.eigh(square + square.T)
    spectra = (vectors * np.sin(values)) @ vectors.T, linalg.svd(a, compute_uv=False)
    return linalg.inv(square), linalg.slogdet(square)[1], linalg.pinv(a).T @ x, spectra, np.sort(x)


def unary(a, x):
    u = 0.45 * np.tanh(x) + 0.5
    circular = np.tan(u) + np.arcsin(u) + 2 * np.arccos(u) + np.arctan(x) + np.sinh(x) * np.cosh(x)
    inverse = np.arcsinh(x) + np.arccosh(1 + u) + np.arctanh(u) + np.cbrt(x) + np.abs(x)
    logs = np.log2(u) + np.log10(u) + np.log1p(u) + np.expm1(x) + np.exp2(x) + x**4 + u**-1.5
    special = math.erf(x[0]) + math.erfc(x[1]) + math.gamma(x[2]) + math.lgamma(x[3])
    return circular, inverse, logs, special


def binary(a, x):
    y = a[0]
    smooth = np.hypot(x, y) + np.arctan2(x, y) + np.abs(x) ** y + np.logaddexp(x, y)
    return smooth, x % y + np.fmod(x, y), np.copysign(x, y), np.clip(x, y, 1), np.fmin(x, y)
