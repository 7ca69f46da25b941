"""Compiles each case's program under its recipes, and compares it with NumPy."""

import builtins
import contextlib
import itertools
import linecache
import os
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

from tests.fuzz import building
from tests.support import assert_same, sharing
from tuner import Unsupported, pipeline
from tuner.codegen import work
from tuner.runtime import host, targets, toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.kernel import Failed, Rejected, junk_scratch, open_kernel
from tuner.transforms import recipe as recipes
from tuner.transforms import space, walk
from tuner.transforms.steps.gpu import grid, kernels, tiles
from tuner.transforms.templates import templates_for


class Outcome(NamedTuple):
    counts: dict
    failure: str | None


def _coordinate(values, die):
    """Low dice leave the step out. Among many sizes the small are favoured, as arrays are small."""
    sizes = isinstance(values[-1], int) and len(values) > 4
    least = 160 if sizes else 96
    if die < least:
        return values[0]
    place = ((die - least) / (256 - least)) ** (3 if sizes else 1)
    return values[1 + int(place * (len(values) - 1))]


def _machine(dice, device):
    """Half of the time, one with caches so small that these arrays need many tiles and threads."""
    die = bytes.fromhex(dice)[-1]
    if device:
        small = replace(device, scratch_bytes=64 << die % 8, units=1 + die % 2 * 99)
        return targets.machine_with(small if die >= 128 else device)
    l1 = 64 << die % 4
    return replace(host.machine(), l1=l1, l2=8 * l1) if die >= 128 else host.machine()


def _recipe(dice, subgraph, machine):
    source, template, *rest = bytes.fromhex(dice)
    if not source:
        return ()
    if source < 112:
        return templates_for(machine)[template % len(templates_for(machine))]
    dimensions, rolls = space.dimensions(subgraph, machine), itertools.cycle(rest)
    return space.recipe_of(
        {name: _coordinate(dimensions[name], next(rolls)) for name in dimensions}
    )


def defined(source, name="program"):
    """The function of that name, with its source where the front end looks for it."""
    path, scope = "<generated>", {"np": np, "__name__": "generated"}
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec"), scope)
    return scope[name]


class Trial:
    """One case on its way. A failure's text has the program, its recipes and its arguments."""

    def __init__(self, case, device):
        self._device = device
        self.case, self.counts, self.code, self.failure = case, Counter(), None, None
        self.notes = [f"math={case.math} speculate={case.speculate} optimise={case.optimise}"]

    @contextlib.contextmanager
    def watched(self):
        try:
            yield
        except Exception:
            self.failure = "\n".join([self.case.source, *self.notes, traceback.format_exc(-3)])

    def prepare(self):
        """None if there is nothing to compare."""
        case, self._function = self.case, defined(self.case.source)
        first = case.arguments(case.calls[0])
        return pipeline.prepare(self._function, first, None, case.math, case.speculate)

    def translate(self):
        case, reason = self.case, "nothing to compare"
        try:
            prepared = self.prepare()
        except Unsupported as refusal:
            prepared, reason = None, refusal.problem
        if not prepared:
            self.counts.update(["refused", f"refused: {reason}"])
            return
        self.interface, bodies = prepared.interface, []
        for dice, subgraph in zip(itertools.cycle(case.dice), prepared.subgraphs, strict=False):
            machine = _machine(dice, self._device)
            wanted = _recipe(dice, subgraph, machine)
            self.notes.append(f"recipe, where legal: {recipes.describe(wanted)}")
            with mock.patch.object(tiles, "_RUN", 32), mock.patch.object(grid, "_LEAST_TERMS", 2):
                recipe, body = recipes.adapt(wanted, subgraph, machine)
            self.counts |= Counter(_mappings(body))
            self.notes[-1] = f"recipe: {recipes.describe(recipe)}"
            self.counts |= Counter({f"step {step.name}" for step in recipe})
            bodies.append(body)
        with mock.patch.object(work, "WORTH_THREADS", 1e-9):
            self.code = pipeline.emit(replace(prepared, device=self._device), bodies)

    def run(self, library):
        case, kernel = self.case, open_kernel(library, self.interface)
        fetch = fetcher(self.interface.reads, (0, 2**62))
        self.counts[f"compiled {'with optimisation' if case.optimise else 'at -O0'}"] += 1
        for k, call in enumerate(case.calls):
            theirs, ours = case.arguments(call), case.arguments(call)
            shown = (f"{v.dtype}{v.shape}{v.strides}" if np.ndim(v) else repr(v) for v in ours)
            self.notes.append(f"call {k}: {' '.join(shown)} {call.overlap} {call.special}".strip())
            inputs = fetch(self._function, ours)
            verdict = _compare(self._function, kernel, inputs, theirs, ours, case.data == "real")
            assert k or verdict != "rejected", "the guards refuse the call that was compiled"
            self.counts[f"{'later' if k else 'first'} call {verdict}"] += 1


def _mappings(body):
    """The kinds of kernel that the statements have."""
    inside = list(walk.statements(kernels.kernels_in(body)))
    ways = {getattr(stmt, "collective", "") for stmt in inside}
    ways |= {getattr(getattr(stmt, "buffer", None), "space", "") for stmt in inside}
    found = {f"kernel with {way}" for way in ways & {"atomic", "block", "shared"}}
    return found | {"kernel"} if inside else found


def require_no_findings():
    """Oclgrind reports races and stray accesses in a file, and carries on."""
    if (path := os.environ.get("OCLGRIND_LOG")) and os.path.getsize(path):
        with open(path, "r+", errors="replace") as log:
            findings = log.read().strip("\0")
            log.truncate(0)
        # Threads whose checks fail all write the status, and any one of their values will do.
        reports = (one for one in findings.split("\n\n") if "tn_status" not in one)
        serious = [one for one in reports if "Kernel:" in one]
        assert not serious, serious[0][:1500]


def _run_together(trials, together):
    """Where the C compiler refuses the lot, each is built alone, to find the one at fault."""
    library = None
    if len(trials) > 1 and together:
        with contextlib.suppress(toolchain.CompileError):
            library = building.build_together([trial.code for trial in trials])
    for number, trial in enumerate(trials):
        with trial.watched():
            if library:
                building.choose(library, number)
            trial.run(library or building.build_unoptimised(trial.code))


def compare(cases, target="cpu", kind=Trial):
    """The outcome of each case. Optimised ones are built alone, just as the product builds them."""
    trials = [kind(case, targets.device_of(target)) for case in cases]
    for trial in trials:
        with trial.watched():
            trial.translate()
            if trial.code and trial.case.optimise:
                trial.run(toolchain.build(trial.code))
    plain = [trial for trial in trials if trial.code and not trial.case.optimise]
    _run_together(plain, together=target == "cpu")
    return [Outcome(trial.counts, trial.failure) for trial in trials]


def _signs(value):
    """Equal numbers with equal signs have equal bits. NaNs may differ, as between processors."""
    if isinstance(value, tuple):
        return tuple(map(_signs, value))
    return None if value is None else np.signbit(value) & (value == 0)


def _compare(function, kernel, inputs, theirs, ours, bits):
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
    require_no_findings()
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
    if bits:
        assert_same(_signs((actual, ours)), _signs((expected, theirs)), where="signs of zeros")
    assert sharing(actual, ours) == sharing(expected, theirs), "results alias otherwise"
    return "raised" if error else "matched"
