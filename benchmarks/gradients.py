"""Time gradients against `jax.jit(jax.grad(...))` and against our own tuned forward pass.

The loss is the sum of the squares of all that a kernel returns or leaves in its arguments, and the
gradient is by each of its real arrays. JAX gets the versions in benchmarks/peers/jax, with the
other arguments as constants. Each kernel has a new process and empty caches.
"""

from __future__ import annotations

import argparse
import copy
import inspect
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tuner
from benchmarks import cases
from benchmarks.cases import Case, load
from benchmarks.worker import rest
from tuner.runtime import trees

NOT_REAL = {
    *("butterfly_passes", "escape_time", "phonon_scattering", "structure_factor"),
    *("cheapest_brackets", "likeliest_states", "shortest_routes"),
    *("affine_gap_align", "minplus_routes", "split_step_condensate"),
}
_TURN_SECONDS = 0.05
Call = Callable[[], Any]


@dataclass(slots=True)
class Result:
    """`first` has the seconds of each first call, which compiles. `problem` rules JAX out."""

    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    first: dict[str, float] = field(default_factory=dict)
    peak_bytes: int = 0
    problem: str = ""

    def over(self, one: str, other: str) -> float | None:
        return self.seconds[one] / self.seconds[other] if one in self.seconds else None


def _is_real(value: Any) -> bool:
    return np.asarray(value).dtype.kind == "f"


class Problem:
    """A function with its example, as a loss for us and for JAX."""

    def __init__(self, case: Case) -> None:
        self._case, self.arguments = case, case.arguments(case.size)
        self._function = getattr(load(case.path), case.name)
        arrays = [k for k, one in enumerate(self.arguments) if isinstance(one, np.ndarray)]
        self.argnums = tuple(k for k in arrays if _is_real(self.arguments[k]))
        self.argnums = self.argnums or tuple(
            k for k, one in enumerate(self.arguments) if isinstance(one, float)
        )
        after = copy.deepcopy(self.arguments)
        result = tuner.jit(self._function, strict=True)(*after)
        self._is_tuple = isinstance(result, tuple)
        parts = result if self._is_tuple else (result,)
        self._returned = tuple(k for k, part in enumerate(parts) if _is_real(part))
        self.written = tuple(k for k in arrays if not np.array_equal(after[k], self.arguments[k]))

    def loss(self) -> Callable[..., Any]:
        function, is_tuple = self._function, self._is_tuple
        returned, written = self._returned, self.written

        def loss(*arguments: Any) -> Any:
            result = function(*arguments)
            parts = result if is_tuple else (result,)
            total = 0.0
            for k in returned:
                total += np.sum(np.square(parts[k]))
            for k in written:
                total += np.sum(np.square(arguments[k]))
            return total

        return loss

    def in_jax(self) -> Call:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        function = getattr(load(self._case.source("jax")), self._case.name).__wrapped__
        names = list(inspect.signature(self._function).parameters)
        held = {k: jax.numpy.array(x) for k, x in enumerate(self.arguments) if np.ndim(x)}

        def loss(chosen: list[Any], others: dict[int, Any]) -> Any:
            given = others | dict(zip(self.argnums, chosen, strict=True))
            found = function(*(given.get(k, x) for k, x in enumerate(self.arguments)))
            found = found if isinstance(found, dict) else {"result": found}
            parts = found.get("result") if self._is_tuple else (found.get("result"),)
            outputs = [parts[k] for k in self._returned] + [found[names[k]] for k in self.written]
            return sum(jax.numpy.square(one).sum() for one in outputs)

        gradient, chosen = jax.jit(jax.grad(loss)), [held.pop(k) for k in self.argnums]
        return lambda: jax.block_until_ready(gradient(chosen, held))


def _differs(ours: Any, theirs: Any) -> bool:
    """By the norm of all the gradients, since some of them cancel to nothing."""
    a, b = (np.concatenate([np.ravel(x) for _, x in trees.leaves(one)]) for one in (ours, theirs))
    return not np.linalg.norm(a - b) <= np.finfo(a.dtype).eps ** 0.4 * np.linalg.norm(b)


def _turn(call: Call, before: Call) -> float:
    rest()
    times, end = list[float](), time.perf_counter() + _TURN_SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        before()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(case: Case, trials: int, rounds: int, scratch: str) -> Result:
    os.environ["TUNER_CACHE"] = scratch
    problem, result, database = Problem(case), Result(case.name), Path(scratch, "tunings.db")
    arguments, loss = problem.arguments, problem.loss()
    gradient = tuner.grad(loss, problem.argnums, db=database, trials=trials)
    forward, own = (
        tuner.jit(loss, db=database, trials=trials, strict=True),
        copy.deepcopy(arguments),
    )

    def restore() -> None:
        for k in problem.written:
            own[k][...] = arguments[k]

    def first(name: str) -> Any:
        start = time.perf_counter()
        given = calls[name]()
        result.first[name] = time.perf_counter() - start
        return given

    calls: dict[str, Call] = {
        "ours": lambda: gradient(*arguments),
        "forward": lambda: forward(*own),
    }
    ours = first("ours")
    first("forward")
    result.peak_bytes = gradient.peak_bytes or 0
    if "jax" in case.peers:
        calls["jax"] = problem.in_jax()
        try:
            result.problem = "the gradients differ" * _differs(ours, first("jax"))
        except ValueError as error:
            result.problem = f"JAX: {str(error).split('.')[0]}"
        if result.problem:
            del calls["jax"]
    for _ in range(rounds):
        for name, call in calls.items():
            least = _turn(call, restore if name == "forward" else lambda: None)
            result.seconds[name] = min(least, result.seconds.get(name, least))
    return result


_HEADING = f"{'':24}" + "".join(
    f"{title:>11}"
    for title in (
        *("JAX ms", "ours ms", "forward ms", "JAX/ours", "ours/fwd"),
        *("JAX 1st s", "ours 1st s", "peak MB"),
    )
)


def row(result: Result) -> str:
    times = [result.seconds.get(name, 0) * 1000 for name in ("jax", "ours", "forward")]
    ratios = result.over("jax", "ours"), result.over("ours", "forward")
    figures = (
        *times,
        *ratios,
        result.first.get("jax"),
        result.first["ours"],
        result.peak_bytes / 1e6,
    )
    cells = "".join(f"{figure:11.2f}" if figure else f"{'-':>11}" for figure in figures)
    return f"{result.name:24}{cells}  {result.problem}".rstrip()


def summary(results: Sequence[Result]) -> str:
    lines = []
    for one, other, worst in (("jax", "ours", min), ("ours", "forward", max)):
        if ratios := [ratio for result in results if (ratio := result.over(one, other))]:
            mean = statistics.geometric_mean(ratios)
            lines.append(
                f"{one}/{other} over {len(ratios)}: geometric mean {mean:.2f}, "
                f"worst {worst(ratios):.2f}"
            )
    return "\n".join(lines)


def _cases(suite: str) -> list[Case]:
    return [one for one in cases.suite(suite) if one.size != "memory" and one.name not in NOT_REAL]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--gradients", choices=("kernels", "programs"), help="programs have no JAX versions")
    add("names", nargs="*", metavar="NAME", help="only these")
    add("--trials", type=int, default=20, help="with 0, recipes are predicted")
    add("--rounds", type=int, default=5, help="turns of each contender")
    add("--resume", type=Path, metavar="FILE", help="keep finished results here, and reuse them")
    options = parser.parse_args(arguments)
    known = _cases(options.gradients)
    if unknown := set(options.names) - {case.name for case in known}:
        parser.error(f"not in this suite: {', '.join(sorted(unknown))}")
    journal, results = options.resume, []
    kept = json.loads(journal.read_text()) if journal and journal.exists() else {}
    print(_HEADING)
    for case in (one for one in known if not options.names or one.name in options.names):
        key = f"{case.key}, {options.trials} trials, {options.rounds} rounds"
        if key not in kept:
            spawning = multiprocessing.get_context("spawn")
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawning) as pool:
                job = pool.submit(measure, case, options.trials, options.rounds, scratch)
                kept[key] = asdict(job.result())
            if journal:
                journal.with_suffix(".partial").write_text(json.dumps(kept, indent=1))
                journal.with_suffix(".partial").replace(journal)
        results.append(Result(**kept[key]))
        print(row(results[-1]), flush=True)
    print(summary(results))
    return int(any(result.problem == "the gradients differ" for result in results))
