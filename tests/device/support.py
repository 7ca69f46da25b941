"""Runs a function on a device under a given recipe."""

from dataclasses import replace

from tests.support import assert_same, sharing
from tuner import pipeline
from tuner.runtime import targets, toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.kernel import junk_scratch, open_kernel
from tuner.transforms import recipe
from tuner.transforms.printer import show
from tuner.transforms.templates import FOR_DEVICES


def scheduled(function, args, device, steps=FOR_DEVICES[0], math="safe"):
    prepared = replace(pipeline.prepare(function, args, math=math), device=device)
    return prepared, [recipe.adapt(steps, one, prepared.machine)[1] for one in prepared.subgraphs]


def mapping(function, args, steps=FOR_DEVICES[0], **limits):
    """The kernels for a typical GPU with other limits, as text."""
    device = replace(targets.typical("cuda", "sm_90"), **limits)
    return "\n".join(map(show, scheduled(function, args, device, steps)[1]))


class OnDevice:
    """Calls the kernel itself, whether or not the device suits the function."""

    def __init__(self, function, args, target, steps=FOR_DEVICES[0], math="safe", **limits):
        device = replace(targets.device_of(target), **limits)
        prepared, bodies = scheduled(function, args, device, steps, math)
        self.function, self.text = function, "\n".join(map(show, bodies))
        self.kernel = open_kernel(
            toolchain.build(pipeline.emit(prepared, bodies)), prepared.interface
        )
        self._fetch = fetcher(prepared.interface.reads, (0, 2**62))

    def __call__(self, *args):
        junk_scratch()
        return self.kernel(self._fetch(self.function, args))

    def check(self, make_args, **tolerance):
        theirs, ours = make_args(), make_args()
        actual, expected = self(*ours), self.function(*theirs)
        assert_same((actual, ours), (expected, theirs), **tolerance)
        assert sharing(actual, ours) == sharing(expected, theirs)
        return self.kernel.latest
