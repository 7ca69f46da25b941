"""Draws give NumPy's numbers and leave its generators as NumPy would."""

import threading

import numpy as np
import pytest

from tests.support import agree, normal


def walk(rng, x):
    total = rng.normal(size=3) + rng.multivariate_normal(x[:3], np.eye(3))
    for k in range(len(x)):
        x[k] += rng.normal(x[k], 2) + rng.random() + rng.uniform(-1, k) + rng.exponential(0.5)
        total[rng.integers(3)] += rng.poisson(4.0) + rng.choice(x) + rng.integers(-k - 1, 2**40)
        total += rng.standard_normal() * rng.gamma(2.0) + rng.dirichlet((1, 2, 3))
    order = list(range(len(x)))
    rng.shuffle(order)
    rng.shuffle(x)
    return total, order, rng.integers(5), rng.choice(9), rng.choice(x, 4, replace=False)


def passed(rng, x):
    return walk(rng, x), rng.random()


def seeded(seed, x):
    return walk(np.random.default_rng(seed), x)


def legacy(seed, x):
    np.random.seed(seed)
    for k in range(len(x)):
        x[k] += (
            np.random.randn() + np.random.rand() + np.random.exponential(2) + np.random.randint(7)
        )
        x[k] += np.random.normal(1, 2, 3).sum() + np.random.poisson(30) + np.random.choice(x)
    np.random.shuffle(x)
    return np.random.normal(size=3), np.random.multinomial(9, [0.2, 0.8])


def test_a_generator_that_is_passed():
    compiled = agree(passed, lambda: (np.random.default_rng(1), normal(9)))
    other = np.random.Philox
    agree(passed, lambda: (np.random.Generator(other(2)), normal(9)), compiled=compiled)


def test_a_generator_that_is_made():
    agree(seeded, lambda: (5, normal(9)))


def test_the_global_generator_with_and_without_other_threads():
    compiled = agree(legacy, lambda: (5, normal(9)))
    done = threading.Event()
    waiting = threading.Thread(target=done.wait)
    waiting.start()
    try:
        agree(legacy, lambda: (6, normal(9)), compiled=compiled)
    finally:
        done.set()
        waiting.join()


def spread(rng, scales):
    return sum(rng.normal(0, scale) for scale in scales)


def test_a_bad_parameter_raises():
    agree(spread, lambda: (np.random.default_rng(1), normal(9)), raises=ValueError)


def repeated(rng, n):
    total = 0.0
    for k in range(n):
        total += rng.random() * 2 ** (3 - k)
    return total, rng.random()


@pytest.mark.filterwarnings("ignore")
def test_draws_are_taken_back_before_the_original_runs():
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    compiled = agree(repeated, lambda: (np.random.default_rng(1), 3))
    assert compiled(ours, 9) == repeated(theirs, 9)


def rarer(seed):
    np.random.seed(seed)
    rng = np.random.default_rng(seed)
    return (
        (rng.beta(1, 2), rng.binomial(9, 0.5), rng.chisquare(2), rng.geometric(0.2), rng.gumbel()),
        (rng.laplace(), rng.logistic(), rng.lognormal(), rng.rayleigh(), rng.weibull(2)),
        (rng.standard_t(3), rng.standard_exponential(), rng.standard_cauchy(), rng.zipf(2)),
        (rng.standard_gamma(2), rng.pareto(2), rng.power(2), rng.wald(1, 2), rng.vonmises(0, 1)),
        (rng.triangular(0, 1, 2), rng.hypergeometric(4, 5, 3), rng.negative_binomial(3, 0.5)),
        (rng.permutation(5), rng.multinomial(9, [0.5, 0.5], 2), rng.random(2, dtype=np.float32)),
        (np.random.standard_cauchy(), np.random.zipf(2), np.random.standard_gamma(2)),
        (np.random.pareto(2), np.random.power(2), np.random.wald(1, 2), np.random.vonmises(0, 1)),
        (np.random.triangular(0, 1, 2), np.random.hypergeometric(4, 5, 3)),
        (np.random.negative_binomial(3, 0.5), np.random.dirichlet([1, 2], 3)),
        np.random.multivariate_normal([0, 1], np.eye(2), (2, 3)),
    )


def test_the_rarer_distributions():
    agree(rarer, lambda: (3,), exact=True)
