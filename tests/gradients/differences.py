"""Compares tuned gradients with central differences of the original, run as Python."""

import copy

import numpy as np

import tuner
from tests.support import assert_same
from tuner.runtime import trees


def is_real(leaf):
    return np.asarray(leaf).dtype.kind == "f"


def with_its_writes(function):
    """What the function leaves in its arguments becomes part of the result."""

    def writing(*args):
        return function(*args), args

    return writing


def floats_in(args):
    each = ([leaf for _, leaf in trees.leaves(arg)] for arg in args)
    return [k for k, leaves in enumerate(each) if leaves and all(map(is_real, leaves))]


def random_like(tree, random):
    def draw(leaf):
        if not is_real(leaf):
            return None
        values = random.standard_normal(np.shape(leaf)).astype(np.asarray(leaf).dtype)
        return values if isinstance(leaf, np.ndarray) else type(leaf)(values)

    return trees.mapped(draw, tree)


def terms(weights, tree):
    products = (
        np.asarray(weight, float) * trees.at(tree, path) for path, weight in trees.leaves(weights)
    )
    return np.concatenate([np.zeros(0), *map(np.ravel, products)])


def slope(function, args, position, direction, cotangent, step):
    """And how large its rounding error may be."""

    def at(sign):
        moves = (leaf for _, leaf in trees.leaves(direction))

        def moved(leaf):
            if not isinstance(leaf, np.ndarray):
                return leaf + sign * step * next(moves)
            leaf += sign * step * next(moves)
            return leaf

        given = list(copy.deepcopy(args))
        given[position] = trees.mapped(moved, given[position])
        with np.errstate(all="ignore"):
            return terms(cotangent, function(*given))

    above, below = at(1), at(-1)
    return (above - below).sum() / (2 * step), np.linalg.norm(above) * 2e-15 / step


def check(function, *args, argnums=None, step=1e-6, rtol=1e-6, seed=0, **options):
    """One random direction for each argument, under one random cotangent. Gives the pullback."""
    random, before = np.random.default_rng(seed), copy.deepcopy(args)
    argnums = floats_in(args) if argnums is None else argnums
    value, pullback = tuner.vjp(function, *args, argnums=argnums, **options)
    with np.errstate(all="ignore"):
        assert_same(value, function(*copy.deepcopy(args)), rtol=max(rtol / 1000, 1e-9))
    cotangent = random_like(value, random)
    gradients = pullback(cotangent)
    assert_same(args, before, exact=True, where="arguments")
    for position, gradient in zip(argnums, gradients, strict=True):
        size = max(np.abs(leaf).max(initial=0) for _, leaf in trees.leaves(args[position])) or 1
        direction = random_like(args[position], random)
        expected, noise = slope(function, args, position, direction, cotangent, step * float(size))
        parts = terms(direction, gradient)
        error = abs(parts.sum() - expected)
        assert error <= rtol * np.linalg.norm(parts) + noise, (position, parts.sum(), expected)
    return pullback
