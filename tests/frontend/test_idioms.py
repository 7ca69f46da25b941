"""Folded library calls, values that may be None, handlers and generators."""

import math

import numpy as np
import pytest

from tests.support import agree, normal
from tuner import Unsupported, pipeline


def test_pure_functions_are_folded_under_guards_into_fresh_arrays():
    def tables(n, beta):
        nodes, weights = np.polynomial.hermite_e.hermegauss(n)
        weights *= 2
        return (
            nodes,
            weights,
            np.polynomial.chebyshev.chebgauss(40 * n),
            math.frexp(beta),
            math.ldexp(beta, n),
        )

    compiled = None
    for args in ((4, 0.0), (4, 0.0), (4, -0.0), (3, 5.0)):
        compiled = agree(tables, lambda args=args: args, compiled=compiled, exact=True)
        assert math.copysign(1, compiled(*args)[-1]) == math.copysign(1, args[1])


def test_values_that_may_be_none_are_compared_searched_for_and_tested():
    def runs(v):
        last, level, count = None, None, 0
        for x in v:
            key = "ab"[int(x > 1)] if x > 0 else None
            now = int(x) if x > -0.5 else None
            count += (key != last) + 100 * (now == level) + 10_000 * (now in range(1, 3))
            count += 10**6 * bool(key) + 10**8 * (key in ("a", None))
            last, level = key, now
        return count

    agree(runs, lambda: (normal(40),))


def test_handlers_see_the_variables_as_they_were_at_the_error():
    def inverse(x):
        return 1 / x

    def guarded(v):
        total, stage = 0.0, 0
        for k in range(len(v) + 1):
            try:
                stage = 1
                x = float(v[k])
                stage = 2
                total += inverse(x)
                stage = 3
                if x > 3:
                    raise ValueError("too large")
                total += math.sqrt(x)
            except (ZeroDivisionError, IndexError):
                total += 100 * stage
            except ValueError:
                total += 1000 * stage
                continue
            else:
                total += 0.5
            total *= 1.5
        return total, stage

    agree(guarded, lambda: (np.array([1.0, 0.0, -2.0, 4.0, 2.0]),))


def test_a_missing_key_is_handled():
    def tally(v):
        seen = {}
        for x in v:
            try:
                seen[int(x)] += 1
            except KeyError:
                seen[int(x)] = 1
        return seen

    agree(tally, lambda: (3 * normal(20),))


def test_a_handler_around_a_call_to_numpy_is_refused():
    def solved(a):
        try:
            return np.linalg.inv(a)
        except ValueError:
            return a

    with pytest.raises(Unsupported, match="`try`"):
        pipeline.prepare(solved, (normal(30, 30),))


def windows(v, width):
    for start in range(len(v) - width + 1):
        if v[start] > -1:
            yield v[start : start + width]


def fibonacci():
    a, b = 0, 1
    yield a
    while True:
        a, b = b, a + b
        yield a


def test_a_generator_and_its_loop_take_turns():
    def smoothed(v):
        total, count = 0, 0
        for _ in range(len(v) // 4):
            for window in windows(v, 3):
                window[1] = window.mean() - 0.5
                if window[0] > 1:
                    continue
                for pair in windows(window, 2):
                    total += pair[1]
                count += 1
            for number in fibonacci():
                if number > count:
                    break
                total += number
        return total, count, number

    agree(smoothed, lambda: (normal(12),))


def test_generators_feed_reductions_lists_and_other_generators():
    def means(v):
        for window in windows(v, 2):
            yield window.mean()

    def summary(v):
        large = next(n for n in fibonacci() if n > len(v))
        return sum(means(v)), list(means(v)), max(means(v)), large, [w[1] for w in windows(v, 3)]

    agree(summary, lambda: (normal(12),))


def test_an_endless_generator_is_not_run_ahead():
    def paired(v):
        return list(zip((n for n in fibonacci()), v, strict=False))

    with pytest.raises(Unsupported, match="to its end"):
        pipeline.prepare(paired, (normal(5),))


def test_a_generator_that_is_kept_is_refused():
    def twice(v):
        kept = windows(v, 2)
        return [w[0] for w in kept], [w[1] for w in kept]

    with pytest.raises(Unsupported, match="kept for later"):
        pipeline.prepare(twice, (normal(5),))
