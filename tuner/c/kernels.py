"""The tuned C of a nest, generated anew from the nest and the stored recipes."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tuner import pipeline
from tuner.c import entries, python
from tuner.c.finding import Found
from tuner.c.stored import Stored
from tuner.c.syntax import Nest, NotUnderstood
from tuner.codegen.c import generate
from tuner.db import location
from tuner.frontend.trace import deep_stack
from tuner.runtime import host
from tuner.runtime.bridge import SPINS
from tuner.runtime.identity import digest
from tuner.runtime.interface import Form
from tuner.search.choose import choose
from tuner.transforms import recipe
from tuner.transforms.cut import assemble
from tuner.transforms.ir import Math
from tuner.transforms.machine import Machine

_ABOUT = re.compile(r"^const char tuner_about\[\] = (.*);$", re.M)


def scalar(nest: Nest, name: str, number: int | float) -> Any:
    """From the value of a word."""
    if python.is_whole(nest, name):
        return int(number)
    return np.array(number).astype(nest.scalars[name])[()]


def array(dtype: str, shape: Sequence[int], strides: Sequence[int], page_offset: int = 0) -> Any:
    """Zeros, and the bytes that they lie among. Strides are in elements."""
    size = np.dtype(dtype).itemsize
    span = (
        1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) if all(shape) else 0
    )
    memory = np.zeros(span * size + 4096, np.uint8)
    start = (page_offset - memory.ctypes.data) % 4096
    memory = memory[start : start + span * size]
    steps = [step * size for step in strides] if span else None
    return np.ndarray(tuple(shape), dtype, memory, 0, steps), memory


def machine_for(macros: Collection[str]) -> Machine:
    """This one, with the vectors that a compiler with these macros may use."""
    expected = "__x86_64__" if platform.machine() == "x86_64" else f"__{platform.machine()}__"
    if not {expected, "__LP64__", "__linux__"} <= set(macros):
        raise NotUnderstood(0, "the compiler is for another kind of machine")
    width = 64 if "__AVX512F__" in macros else 32 if "__AVX__" in macros else 16
    registers = 32 if width == 64 or "__aarch64__" in macros else 16
    return replace(host.machine(), vector_bytes=width, vector_registers=registers)


def tuned(
    found: Found, stored: Stored, db: location.Choice, machine: Machine
) -> tuple[str, str] | None:
    """The name of its entry point and the whole file, if this machine has recipes for it."""
    nest = found.nest
    arguments = [
        array(nest.arrays[name].dtype, *one)[0] if name in nest.arrays else scalar(nest, name, one)
        for name, one in zip(nest.given, stored.sample, strict=True)
    ]
    function = python.function_of(nest, found.function)
    prepared = pipeline.prepare(function, arguments, math=cast(Math, stored.math))
    with deep_stack():
        plan = choose(prepared, db)
        if plan.origin != "stored" or plan.original_wins:
            return None
        pairs = zip(plan.choices, prepared.subgraphs, strict=True)
        bodies = [recipe.adapt(choice.recipe, subgraph, machine)[1] for choice, subgraph in pairs]
        kernel = generate(assemble(prepared.program, bodies), machine, frozenset(), (), False)
    return wrapped(nest, kernel, prepared.interface.results)


def wrapped(nest: Nest, kernel: str, forms: Sequence[Form]) -> tuple[str, str]:
    told = _ABOUT.search(kernel)
    assert told
    about = json.loads(json.loads(told[1]))
    if about["results"] or about["blas"] or about["failures"]:
        raise NotUnderstood(0, "its code would need Python")
    constants = {
        "SCRATCH_SLOTS": about["scratch"],
        "POINTER_CELLS": about["pointers"],
        "OUT_WORDS": about["words"] + 1,
        "SPINS": SPINS,
    }
    private = kernel.replace(told[0], "").replace(
        "\nint tuner_kernel(", "\nstatic int tuner_kernel("
    )
    symbol = f"kindred_{digest(kernel, entries.survey(nest))[:12]}"
    results = [_handed_back(nest, form) for form in forms]
    return symbol, entries.runner(nest, symbol, private, constants, results)


def _handed_back(nest: Nest, form: Form) -> str:
    texts, at = [], 0
    for k, (sort, *details) in enumerate(form[1:], len(nest.given)):
        if sort == "input":
            texts.append(f"given[{k}] = in[{entries.offsets(nest)[details[0]]}];")
        elif sort in ("scalar", "array"):
            texts.append(f"given[{k}] = out[{at}];")
            at += 1 + (2 * details[1] if sort == "array" else 0)
        else:
            raise NotUnderstood(0, f"it gives back a {sort}")
    return " ".join(texts)
