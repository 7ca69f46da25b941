"""Differentiates each case's program under a random plan and recipes, and compares with slopes."""

import warnings
from unittest import mock

import numpy as np

from tests.fuzz.differential import Trial, defined, require_no_findings
from tests.gradients.differences import floats_in, random_like, terms
from tests.support import assert_same
from tuner import pipeline
from tuner.gradients.planning import Planned
from tuner.gradients.products import _matched
from tuner.runtime.guards import fetcher
from tuner.runtime.kernel import Failed, Rejected, junk_scratch, open_kernel
from tuner.runtime.options import Derivative
from tuner.transforms.reverse import sweep
from tuner.transforms.reverse.derive import differentiate
from tuner.transforms.reverse.task import Policy

_STEP = 1e-6
_POLICIES = {
    "tapes": [Policy()] * 4,
    "recomputation": [Policy(lean=True), Policy(budget=0), Policy(0, True, apart=True)],
    "checkpoints": [
        Policy(longest=0, snapshots=1),
        Policy(0, True, 0, 2),
        Policy(None, False, 0, 4),
    ],
}


def in_general_position(case):
    """The case with float64 numbers that tie only by construction, in memory of their own."""
    dtypes = {k: "float64" if "float" in dtype else dtype for k, dtype in case.dtypes.items()}
    calls = [call._replace(special="", overlap="", beyond=False) for call in case.calls]
    names = ", ".join(case.parameters)
    arrays = "".join(f"{name}, " for name, dtype in dtypes.items() if dtype == "float64")
    source = f"{case.source}\n\ndef whole({names}):\n    return program({names}), ({arrays})\n"
    return case._replace(data="real", dtypes=dtypes, calls=calls, source=source)


class GradientTrial(Trial):
    """By every real argument, of the results and of what is left in the arguments."""

    def __init__(self, case, device):
        super().__init__(in_general_position(case), device)

    def _arguments(self, call):
        """Positive ones half of the time, so that square roots have values."""
        args = self.case.arguments(call)
        for one in args if call.seed % 2 else ():
            if getattr(one, "dtype", "") == "float64":
                np.abs(one, out=one)
        return args

    def _result(self, args):
        with warnings.catch_warnings(), np.errstate(all="ignore", under="raise"):
            warnings.simplefilter("ignore")
            return self._function(*args)

    def _values(self, call):
        """The arguments and a cotangent, or None if the program raises or leaves the numbers.

        After an underflow, a root may be taken of zero, where it has no slope.
        """
        try:
            result = self._result(self._arguments(call))
        except Exception:
            return None
        cotangent = random_like(result, np.random.default_rng(call.seed))
        if not np.isfinite(terms(cotangent, result)).all():
            return None
        return *self._arguments(call), _matched(result, cotangent, "")

    def prepare(self):
        case, self._function = self.case, defined(self.case.source, "whole")
        if not (values := self._values(case.calls[0])) or not (chosen := floats_in(values[:-1])):
            return None
        choices = [(kind, one) for kind, policies in _POLICIES.items() for one in policies]
        kind, policy = choices[bytes.fromhex(case.dice[0])[-2] % len(choices)]
        self.notes.append(str(policy))

        def plan(program, task, *_):
            return Planned(differentiate(program, task, policy), policy)

        derivative = Derivative("pullback", tuple((k,) for k in chosen))
        with (
            mock.patch.object(pipeline, "plan", plan),
            mock.patch.object(sweep, "_WORTH_CHECKPOINTS", 0),
        ):
            prepared = pipeline.prepare(
                self._function, values, None, case.math, case.speculate, derivative=derivative
            )
        has_snapshots = any(note.state for note in prepared.planned.derived.loops)
        self.counts[f"plan with {kind}"] += kind != "checkpoints" or has_snapshots
        self._chosen = chosen
        return prepared

    def run(self, library):
        kernel, fetch = (
            open_kernel(library, self.interface),
            fetcher(self.interface.reads, (0, 2**62)),
        )
        for k, call in enumerate(self.case.calls):
            self.notes.append(f"call {k}: {call}")
            self.counts[
                f"{'later' if k else 'first'} call {self._verdict(call, kernel, fetch)}"
            ] += 1

    def _verdict(self, call, kernel, fetch):
        if not (values := self._values(call)):
            return "without a value"
        if (inputs := fetch(self._function, values)) is None:
            return "rejected"
        junk_scratch()
        try:
            gradients = kernel(inputs)[2]
        except Rejected:
            return "rejected"
        except Failed as failure:
            assert failure.exception == "NotImplementedError", f"NumPy has no {failure}"
            return "refused"
        require_no_findings()
        assert_same(values[:-1], self._arguments(call), exact=True, where="arguments")
        pairs = zip(self._chosen, gradients, strict=True)
        is_smooth = [self._agrees(call, values[-1], *pair) for pair in pairs]
        return "matched" if all(is_smooth) else "at a kink"

    def _agrees(self, call, cotangent, position, gradient):
        """False where the slopes on the two sides differ, and so say nothing."""
        random = np.random.default_rng([call.seed, position])
        direction = random.standard_normal(np.shape(gradient))

        def at(step):
            args = list(self._arguments(call))
            args[position] += step * direction[()]
            return terms(cotangent, self._result(args))

        below, here, above = at(-_STEP), at(0), at(_STEP)
        slopes, bend = (above - below) / (2 * _STEP), np.abs(above - 2 * here + below).sum() / _STEP
        noise = 1e-14 * (np.abs(here).sum() + 1) / _STEP
        if not bend <= 1e-3 * np.abs(slopes).sum() + noise:
            return False
        parts = (direction * gradient).ravel()
        slack = 1e-6 * (np.linalg.norm(parts) + np.linalg.norm(slopes)) + noise + bend
        problem = (
            f"by {self.case.parameters[position]}: {parts.sum()} for a slope of {slopes.sum()}"
        )
        assert abs(parts.sum() - slopes.sum()) <= slack, problem
        return True
