"""Runs a NumPy function under a given recipe, on a machine so small that all its parts show."""

from dataclasses import replace
from unittest import mock

from tests.support import assert_same, sharing
from tests.transforms.notation import SMALL
from tuner import pipeline
from tuner.codegen import work
from tuner.runtime import host, toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.kernel import Kernel, junk_scratch
from tuner.transforms import recipe
from tuner.transforms.printer import show_program


def normal_form(function, args):
    return show_program(pipeline.prepare(function, args).program)


def matches(function, make_args, sizes, steps=(), math="exact", speculate=True, **tolerance):
    """Compiles for the first of `sizes`, and compares at each. Gives the steps that were taken."""
    prepared = pipeline.prepare(function, make_args(*sizes[0]), math=math, speculate=speculate)
    machine = replace(host.machine(), l1=SMALL.l1)
    adapted = [recipe.adapt(steps, subgraph, machine) for subgraph in prepared.subgraphs]
    with mock.patch.object(work, "WORTH_THREADS", 1e-9):
        source = pipeline.emit(prepared, [body for _, body in adapted])
    kernel = Kernel(toolchain.build(source), prepared.interface)
    fetch = fetcher(prepared.interface.reads, (0, 2**62))
    for size in sizes:
        theirs, ours = make_args(*size), make_args(*size)
        junk_scratch()
        actual, expected = kernel(fetch(function, ours)), function(*theirs)
        assert_same((actual, ours), (expected, theirs), exact=not tolerance, **tolerance)
        assert sharing(actual, ours) == sharing(expected, theirs)
    return {step for taken, _ in adapted for step in taken}
