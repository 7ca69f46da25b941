"""Time functions on a GPU beside CuPy, torch.compile and JAX, with the arrays already there.

suites:
  stencils  time loops and stencils from benchmarks/kernels, far larger than the GPU's cache
  streams   its kernels that pass over their arrays once
  programs  tests/programs unedited, most at ten times the data
"""

from __future__ import annotations

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tuner
from benchmarks.cases import Case, load
from benchmarks.gpu import cases, contenders
from tuner.runtime import targets

_SLOW_SECONDS = 1.0
"""A contender that takes longer is timed once."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these")
    add("--target", choices=("cuda", "opencl"), required=True)
    add("--suites", default=",".join(cases.SUITES), help="with commas")
    add("--peers", default=",".join(cases.PEERS), help="with commas")
    add("--trials", type=int, default=0, help="with 0, recipes are predicted")
    add("--rounds", type=int, default=5, help="turns of each contender")
    add("--seconds", type=float, default=math.inf, help="begin no case after so long")
    add("--small", action="store_true", help="sizes that only show that all of this works")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    suites = options.suites.split(",")
    if unknown := set(suites) - set(cases.SUITES):
        parser.error(f"{min(unknown)} is not one of {', '.join(cases.SUITES)}")
    every = [case for suite in suites for case in cases.suite(suite, options.small)]
    if unknown := set(options.names) - {case.name for case in every}:
        parser.error(f"no case is called {min(unknown)}")
    try:
        device = targets.device_of(options.target)
        rate = contenders.copy_rate(options.target, 1 << (24 if options.small else 29))
    except (tuner.DeviceError, ImportError) as error:
        parser.error(str(error))
    assert device is not None
    print(f"{targets.name_of(device)}: copies at {rate / 1e9:.0f} GB/s, read and written")
    end, ratios, failed = time.monotonic() + options.seconds, {}, False
    with tempfile.TemporaryDirectory() as folder:
        for case in every:
            if options.names and case.name not in options.names:
                continue
            if time.monotonic() > end:
                print(f"{case.name}: not reached")
                continue
            seconds, notes, traffic = _contest(case, options, Path(folder))
            print(_row(case, seconds, notes, traffic and traffic / rate), flush=True)
            failed |= "ours" not in seconds
            for peer in seconds.keys() - {"ours"} if "ours" in seconds else ():
                ratios.setdefault(peer, []).append(seconds[peer] / seconds["ours"])
    for peer, found in sorted(ratios.items()):
        mean = statistics.geometric_mean(found)
        print(f"{mean:.2f}x {peer}: geometric mean of {len(found)}, least {min(found):.2f}x")
    return int(failed)


def _contest(
    case: Case, options: argparse.Namespace, folder: Path
) -> tuple[dict[str, float], dict[str, str], int | None]:
    """Each one's least time, or why it has none. Our code for the CPU gives the expected result."""
    given, original = cases.arguments(case), getattr(load(case.path), case.name)
    on_cpu = contenders.OnHost(tuner.jit(original, db=folder / "cpu.db", strict=True), given)
    expected = on_cpu.finish(on_cpu.stage()())
    entered, seconds, notes = {}, {}, {}
    for name in ("ours", *(peer for peer in case.peers if peer in options.peers.split(","))):
        try:
            if name == "ours":
                how = {"target": options.target, "trials": options.trials, "strict": True}
                one = contenders.ours(tuner.jit(original, db=folder / "gpu.db", **how), given)
            else:
                one = contenders.PEERS[name](case, given, options.target, folder)
            _require_alike(one.finish(one.stage()()), expected)
            entered[name] = one
        except Exception as error:
            notes[name] = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:70]}"
    for _ in range(options.rounds):
        for name, one in entered.items():
            if seconds.get(name, 0) < _SLOW_SECONDS:
                seconds[name] = min(one.timed(), seconds.get(name, math.inf))
    for one in entered.values():
        one.rest()
    return seconds, notes, cases.traffic(case, given)


def _require_alike(actual: Any, expected: Any) -> None:
    if isinstance(expected, dict):
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            _require_alike(*pair)
    elif expected is not None:
        wanted = np.asarray(expected)
        if wanted.dtype.kind not in "fc":
            np.testing.assert_array_equal(actual, wanted)
            return
        tolerance = 1e-3 if np.finfo(wanted.dtype).bits == 32 else 1e-8
        if not np.abs(actual - wanted).max(initial=0) <= tolerance * np.abs(wanted).max(initial=0):
            raise AssertionError("its result is wrong")


def _row(case: Case, seconds: dict[str, float], notes: dict[str, str], least: float | None) -> str:
    """`least` is the time that the case's traffic would take at the rate of a copy."""
    parts = [f"{name} {1e3 * taken:.3g} ms" for name, taken in seconds.items()]
    if least and "ours" in seconds:
        parts[0] += f" ({least / seconds['ours']:.0%} of the copy rate)"
    return f"{case.name}: " + "; ".join([*parts, *(f"{n}: {why}" for n, why in notes.items())])
