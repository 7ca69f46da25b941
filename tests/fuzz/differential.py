"""Compiles the program of one seed under random recipes, and compares it with NumPy."""

import builtins
import linecache
import random
import traceback
import warnings
from collections import Counter
from unittest import mock

import numpy as np

from tests.fuzz.inputs import arguments
from tests.fuzz.programs import Generator
from tests.support import assert_same, sharing
from tuner import Unsupported, pipeline
from tuner.codegen import work
from tuner.runtime import host, toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.kernel import Failed, Kernel, Rejected, junk_scratch
from tuner.transforms import recipe as recipes
from tuner.transforms import space
from tuner.transforms.templates import CAUTIOUS, TEMPLATES

CALLS = 4
"""The first is the one compiled for. The others try its guards."""
_LEVELS = ("inner", "next", "third")
_COORDINATES = {
    "written": (False, False, False, True),
    "blas": ("none", "none", "serial", "parallel"),
    "fuse": (0, 1, 2, 8),
    "interchange": ("none", "none", "next/inner", "third/inner", "third/next"),
    **{f"tile.{role}": (0, 0, 4, 16) for role in _LEVELS},
    "parallel": ("none", "free", "parallel.0", "parallel.1"),
    "schedule": ("static", "cyclic", "dynamic"),
    "chunk": (1, 4),
    **{f"jam.{role}": (1, 1, 1, 2, 3) for role in _LEVELS[1:]},
    "vector": ("none", "unit", "inner", "next"),
    "vectors": (1, 2),
    "masks": (True, False),
}


class Mismatch(AssertionError):
    """Its text has the program, and the command that repeats the failure."""


def _recipe(rng):
    if rng.random() < 0.3:
        return rng.choice([CAUTIOUS, rng.choice(TEMPLATES)])
    return space.recipe_of({name: rng.choice(values) for name, values in _COORDINATES.items()})


def defined(source, name="program"):
    """The function of that name, with its source where the front end looks for it."""
    path, scope = "<generated>", {"np": np, "__name__": "generated"}
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec"), scope)
    return scope[name]


def check(seed):
    """Counts what became of the program and of each call. Raises `Mismatch`."""
    rng = random.Random(seed)
    floats = rng.random() < 0.7
    source = Generator(rng, floats).source()
    notes = []
    try:
        return _check(defined(source), rng, lambda call: arguments(seed, call, floats), notes)
    except Exception as error:
        parts = [f"seed {seed}; repeat with: python scripts/fuzz.py --seed {seed}", source, *notes]
        raise Mismatch("\n".join([*parts, traceback.format_exc(-3)])) from error


def _check(function, rng, make_args, notes):
    math = rng.choice(["safe", "safe", "safe", "exact", "fast"])
    try:
        prepared = pipeline.prepare(function, make_args(0), None, math, rng.random() < 0.85)
    except Unsupported as refusal:
        return Counter(["refused", f"refused: {refusal.problem}"])
    adapted = [recipes.adapt(_recipe(rng), part, host.machine()) for part in prepared.subgraphs]
    notes += [f"math={math}", *(recipes.describe(recipe) for recipe, _ in adapted)]
    with mock.patch.object(work, "WORTH_THREADS", 0.0):
        code = pipeline.emit(prepared, [body for _, body in adapted])
    kernel = Kernel(toolchain.build(code), prepared.interface)
    fetch = fetcher(prepared.interface.reads, (0, 2**62))
    counts = Counter(["compiled", *{f"step {s.name}" for recipe, _ in adapted for s in recipe}])
    for call in range(CALLS):
        theirs, ours = make_args(call), make_args(call)
        shown = (f"{v.dtype}{v.shape}{v.strides}" if np.ndim(v) else repr(v) for v in ours)
        notes.append(f"call {call}: {' '.join(shown)}")
        verdict = _compare(function, kernel, fetch(function, ours), theirs, ours)
        assert call or verdict != "rejected", "the guards refuse the call that was compiled"
        counts[f"{'later' if call else 'first'} call {verdict}"] += 1
    return counts


def _compare(function, kernel, inputs, theirs, ours):
    if inputs is None:
        return "rejected"
    actual = failure = expected = error = None
    junk_scratch()
    try:
        actual = kernel(inputs)
    except Rejected:
        return "rejected"
    except Failed as failed:
        failure = failed
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if failure and failure.untouched:
            assert_same(ours, theirs, exact=True, where="untouched arguments")
        try:
            expected = function(*theirs)
        except Exception as raised:
            error = raised
    if failure and failure.untouched:
        assert error or failure.exception == "NotImplementedError", f"NumPy has no {failure}"
        return "raised" if error else "left to Python"
    if failure or error:
        alike = failure and isinstance(error, getattr(builtins, failure.exception))
        assert alike, f"compiled code gives {failure}, and NumPy {error!r}"
    assert_same(actual, expected, exact=True)
    assert_same(ours, theirs, exact=True, where="arguments")
    assert sharing(actual, ours) == sharing(expected, theirs), "results alias otherwise"
    return "raised" if error else "matched"
