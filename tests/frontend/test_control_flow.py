"""Loops, branches, jumps, and the variables that pass through them."""

import numpy as np
import pytest

from tests.support import agree, normal


def every_kind_of_loop(a, v, k):
    out = np.zeros(8)
    for i in range(len(v) - 1, -1, -2):
        out[0] = out[0] / 2 + v[i]
    for row in a:
        for x in row:
            out[1] = x - out[1]
    for i, (x, y) in enumerate(zip(v, a[0], strict=False), 3):
        out[2] += i * x * y
    for i, x in enumerate(reversed(v)):
        out[3] += i * x
    for i, j in np.ndindex(a.shape):
        out[4] += a[i, j] * (i - j)
    for i in reversed(range(1, len(v), k)):
        out[5] = out[5] * 0.5 + i
    for i in range(k, 2):
        out[6] = 1
        i += 5
    for weight, row in ((1, a[0]), (2.5, a[-1])):
        out[7] += weight * row.sum()
    return out


def jumps(v, limit):
    seen = skipped = 0
    for i in range(len(v)):
        if v[i] < 0:
            skipped += 1
            continue
        for j in range(i):
            if v[j] > v[i] + limit:
                break
        else:
            seen += 1
            continue
        if j > 3:
            break
    else:
        seen = -seen
    n = 27
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        if n > 1000 * limit:
            break
    else:
        skipped += 100
    return seen, skipped, i, n


def first_above(v, level):
    for i in range(len(v)):
        if v[i] > level:
            return i
    return None


def early_returns(v, levels):
    out = np.full(len(levels), -1)
    for k, level in enumerate(levels):
        at = first_above(v, level)
        if at is None:
            continue
        if at == 0:
            return out[:k], "at once"
        out[k] = at
    return out, first_above(v, levels[-1])


def rotations(u, v, steps):
    kept, w = u, np.zeros_like(u)
    x, y = 0, 1
    for _ in range(steps):
        old = u * 2
        w[1:] = u[:-1] - v[1:]
        u, v, w = w, u, v
        u[0], u[-1] = u[-1], u[0]
        v[:] = 1
        w += old
        x, y = y, x + y
    return u, v, w, kept, x


def loads_before_writes(a, b, flag):
    c = a if flag > 0 else b
    first, doubled = a[0], a * 2
    c[0] = 100
    total = first + doubled.sum()
    shifted = a + 1
    for i in range(1, len(a)):
        a[i] = shifted[i - 1]
    halved = b / 2
    b.reshape(2, -1)[1] = 0
    return total, halved + 0


def replaced_arrays(v, steps):
    total, previous, history = 0, None, v
    for t in range(steps + 1):
        total = total + v * t
        if previous is not None:
            history = np.concatenate((history[1:], previous[:2]))
        previous = total
    while len(v) > 2:
        v = v[1:] - v[:-1]
    return total, history, v


def maybe_unbound(v):
    for x in v:
        if x > 1.5:
            found = x
    v[0] = 7
    return found


def long_condition(v):
    n = 0
    for i in range(len(v)):
        x = v[i]
        n += bool(x > -2 and v[i - 1] > -2 and v[i - 2] > -2 and v[i - 3] < 2 and v[i - 4] < 2)
        if (i + 1 < len(v) and 0 < v[i + 1] < x) or not (i < 5 or v[i - 5]):
            n += 10
    return n, n and 3, 0 or n


def after_a_certain_error(v, k):
    if v[0] > k:
        t = v[0, 0]
        v[1] = t
    for i in range(k):
        t = v.shape[2]
        v[i] = t
    return v.sum()


def checks(v, k):
    v[0] += 1
    assert k != 1, "one"
    if v[k] > 1e9:
        raise OverflowError("large")
    if k == 2:
        raise KeyError(f"{k} is not allowed")
    v[1] += 1
    return 10 // (k - 3)


def running_sums(v):
    total, lost, product = 0.0, 0.0, 1.0
    plain = 0.0
    for x in v:
        y = x - lost
        t = total + y
        lost = (t - total) - y
        total = t
        plain = plain + x * x
        product *= 1 + x / 64
    return total, lost, plain, product


def test_every_kind_of_loop():
    compiled = agree(every_kind_of_loop, lambda: (normal(4, 5), normal(9), 3))
    agree(every_kind_of_loop, lambda: (normal(6, 7), normal(4), 2), compiled=compiled)
    agree(every_kind_of_loop, lambda: (normal(2, 2), normal(0), -1), compiled=compiled)


def test_break_continue_and_else():
    compiled = None
    for limit in (0.1, 1.5, 100.0):
        compiled = agree(jumps, lambda x=limit: (normal(40), x), compiled=compiled)


def test_early_returns_and_none():
    compiled = None
    for levels in ([0.5, 9.0, 1.0], [0.5, -9.0], [1.0, 9.0]):
        compiled = agree(
            early_returns, lambda x=levels: (normal(40), np.array(x)), compiled=compiled
        )


def test_names_are_not_buffers():
    compiled = None
    for steps in (4, 0, 1, 2, 3):
        make = lambda n=steps: (normal(9), normal(9, seed=1), n)  # noqa: E731
        compiled = agree(rotations, make, compiled=compiled)
    agree(replaced_arrays, lambda: (normal(9), 4))


@pytest.mark.parametrize("flag", [1, -1])
def test_no_load_moves_past_a_write_through_another_name(flag):
    agree(loads_before_writes, lambda: (normal(8), normal(8, seed=1), flag))


def test_a_variable_that_may_be_unbound():
    compiled = agree(maybe_unbound, lambda: (np.arange(5.0),))
    agree(maybe_unbound, lambda: (np.zeros(5),), compiled=compiled, raises=UnboundLocalError)


def test_conditions_short_circuit():
    agree(long_condition, lambda: (normal(50),))


def test_an_error_counts_only_where_it_is_reached():
    compiled = agree(after_a_certain_error, lambda: (-np.ones(4), 0))
    agree(after_a_certain_error, lambda: (np.ones(4), 0), compiled=compiled, raises=IndexError)
    agree(after_a_certain_error, lambda: (np.ones(4), 2), compiled=compiled, raises=IndexError)


def test_an_exception_leaves_the_arguments_as_python_does():
    compiled = agree(checks, lambda: (np.arange(6.0), 4))
    errors = {1: AssertionError, 2: KeyError, 3: ZeroDivisionError, 6: IndexError}
    for k, error in errors.items():
        agree(checks, lambda k=k: (np.arange(6.0), k), compiled=compiled, raises=error)
    agree(checks, lambda: (np.full(6, 1e10), 4), compiled=compiled, raises=OverflowError)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_loops_keep_their_bits(dtype):
    agree(running_sums, lambda: (normal(30_011, dtype=dtype),), exact=True, math="exact")
