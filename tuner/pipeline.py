"""The way from a Python function to C, in the stages that tuning and the runtime share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tuner.codegen.c import generate
from tuner.codegen.device import host as with_kernels
from tuner.frontend.source import FROM_C
from tuner.frontend.trace import Trace, deep_stack, trace
from tuner.gradients.planning import Planned, plan
from tuner.runtime import host, targets, toolchain
from tuner.runtime.binding import Binder, plain_function
from tuner.runtime.identity import digest
from tuner.runtime.interface import Interface, Read
from tuner.runtime.options import Derivative
from tuner.transforms.cut import assemble, cut
from tuner.transforms.ir import Body, Math, Program
from tuner.transforms.lower import lower, simplified, tidy
from tuner.transforms.machine import Device, Machine
from tuner.transforms.printer import show_program
from tuner.transforms.recipe import Recipe
from tuner.transforms.specialise import with_small_constants
from tuner.transforms.subgraph import Subgraph


@dataclass(frozen=True, slots=True)
class Prepared:
    """A function and one call's arguments, ready for recipes.

    `key` digests what the function computes on such arguments, whatever their sizes. `inputs`
    are the caller's own arrays and scalars, from arguments, containers, attributes and globals.
    `samples` has this call's integers and arrays under their names in the IR. `device` is the
    GPU that recipes are for, if any. `as_traced` still has a statement for each line of source.
    `planned` is how a gradient was derived.
    """

    name: str
    key: str
    size_bytes: int
    array_program: Program
    program: Program
    subgraphs: tuple[Subgraph, ...]
    interface: Interface
    inputs: tuple[Any, ...]
    samples: dict[str, Any]
    as_traced: Body = ()
    device: Device | None = None
    planned: Planned | None = None

    @property
    def machine(self) -> Machine:
        return targets.machine_with(self.device)

    @property
    def written(self) -> tuple[int, ...]:
        """The positions among the inputs of the arrays that may be written."""
        return self.interface.written

    @property
    def pure(self) -> bool:
        """Whether running it again, on restored inputs, has no further effect."""
        return all(request.pure for request in self.interface.requests)


@dataclass(frozen=True, slots=True)
class Choice:
    """The recipe for one subgraph, and the neighbour that it came from."""

    recipe: Recipe = ()
    neighbour: str | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """A choice for each subgraph, meant for inputs of `sizes[0] <= size_bytes < sizes[1]`."""

    choices: tuple[Choice, ...]
    origin: Literal["stored", "predicted", "plain"]
    original_wins: bool = False
    sizes: tuple[int, int] = (0, 2**62)


def prepare(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    math: Math = "safe",
    speculate: bool = True,
    specialise: bool = True,
    derivative: Derivative | None = None,
) -> Prepared:
    """Raises `Unsupported` for what cannot be compiled. Nothing of the user's is run.

    Without `speculate`, few things are assumed. Without `specialise`, small sizes stay variable.
    For a `derivative`, `args` has the value of each parameter.
    """
    function, leading = plain_function(function)
    values = args if derivative else Binder(function)((*leading, *args), kwargs or {})
    traced = trace(function, values, math, speculate, derivative)
    interface, planned = traced.interface, None
    with deep_stack():
        typical = traced.samples if speculate and specialise else {}
        array_program = with_small_constants(tidy(traced.program), typical)
        array_program = simplified(array_program, typical, _captured(traced))
        if derivative and traced.task:
            planned = plan(array_program, traced.task, derivative.memory_limit, host.machine())
            array_program = planned.derived.program
            interface = replace(interface, requests=planned.requests(interface.requests))
        program, subgraphs = cut(lower(array_program), bool(planned and planned.policy.apart))
        text = show_program(replace(array_program, name="", guards=(), ranges=()))
    key = digest(text)
    if function in FROM_C:
        key, subgraphs = digest(key, "C"), tuple(replace(s, has_blas=False) for s in subgraphs)
    size = sum(value.nbytes for value in traced.inputs if isinstance(value, np.ndarray))
    parts = interface, traced.inputs, traced.samples, traced.program.body
    name = derivative.name_for(program.name) if derivative else program.name
    return Prepared(name, key, size, array_program, program, subgraphs, *parts, planned=planned)


def _captured(traced: Trace) -> list[str]:
    """The names of the arrays that do not come from the arguments."""
    reads = traced.interface.reads

    def is_passed(read: Read) -> bool:
        return read.how == "argument" or (read.parent >= 0 and is_passed(reads[read.parent]))

    arrays = (read for read in reads if read.expect[0] == "array")
    pairs = zip(traced.program.parameters, arrays, strict=True)
    return [buffer.name for buffer, read in pairs if not is_passed(read)]


def emit(prepared: Prepared, bodies: Sequence[Body], timers: bool = False) -> str:
    """The C source, given a body for each subgraph."""
    if prepared.device:
        return _with_kernels(prepared, bodies, timers)[0]
    # clang finds the vector versions by itself, from the built-in functions.
    vector_functions = frozenset() if toolchain.is_clang() else host.vector_functions()
    with deep_stack():
        program = assemble(prepared.program, bodies)
        return generate(
            program, host.machine(), vector_functions, prepared.interface.requests, timers
        )


def device_source(prepared: Prepared, bodies: Sequence[Body]) -> str:
    """The kernels alone, in the device's language."""
    return _with_kernels(prepared, bodies, False)[1]


def _with_kernels(prepared: Prepared, bodies: Sequence[Body], timers: bool) -> tuple[str, str]:
    with deep_stack():
        program, requests = assemble(prepared.program, bodies), prepared.interface.requests
        return with_kernels.generate(program, prepared.machine, requests, timers)
