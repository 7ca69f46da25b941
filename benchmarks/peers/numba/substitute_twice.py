"""Dot products become loops."""


def dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def substitute_twice(LU, b):
    n = len(b)
    x = b.copy()
    for i in range(1, n):
        x[i] -= dot(LU[i, :i], x[:i])
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - dot(LU[i, i + 1 :], x[i + 1 :])) / LU[i, i]
    return x
