"""A C function as written, and with its nests swapped, side by side in this process."""

import ctypes
import os
import random
import subprocess
from dataclasses import replace
from pathlib import Path
from unittest import mock

from tuner import pipeline
from tuner.c import building, entries, finding, hooks, kernels, parsing, python, recording
from tuner.c.commands import Command
from tuner.c.launcher import RECORDS
from tuner.codegen import work
from tuner.codegen.c import generate
from tuner.runtime import host, toolchain
from tuner.transforms import recipe, space
from tuner.transforms.cut import assemble
from tuner.transforms.templates import TEMPLATES

OWN = ("-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing", "-w", "-fPIC")
COUNTING = """
int swapped_calls;
#define COUNTED(name) int name(void *); \\
    int counted_##name(void *words) { int done = name(words); swapped_calls += done; return done; }
"""


def functions_in(folder, text, *flags):
    (folder / "own.c").write_text(text)
    parsed = parsing.parse(str(folder / "own.c"), Command.of(["gcc", *flags]))
    return parsed, list(finding.functions_of(parsed))


def library(folder, name, own, others, flags=("-O0",)):
    paths = []
    for k, text in enumerate([own, *map(str.encode, others)]):
        paths.append(Path(folder, f"{name}{k}.c"))
        paths[-1].write_bytes(text)
    words = [
        "gcc",
        *flags,
        "-D_GNU_SOURCE",
        *OWN,
        "-shared",
        *paths,
        "-o",
        folder / f"{name}.so",
        "-lm",
    ]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr[:3000]
    return ctypes.CDLL(str(folder / f"{name}.so"))


def recorded(folder, parsed, nests, call):
    """The library as written, and the arguments of each nest that `call` got through."""
    pairs = [(found, f"record{k}") for k, found in enumerate(nests)]
    texts = [entries.recorder(found.nest, found.key, symbol) for found, symbol in pairs]
    os.environ[RECORDS] = str(folder)
    try:
        call(library(folder, "recording", hooks.hooked(parsed.text, pairs, True), texts))
    finally:
        del os.environ[RECORDS]
    records = ((found, recording.record_of(found, folder)) for found in nests)
    calls = [(f, recording.call_of(f.nest, r)) for f, r in records if r and r.stem]
    return library(folder, "written", parsed.text, []), calls


def prepared(found, call, math="exact"):
    return pipeline.prepare(
        python.function_of(found.nest, found.function), call.arguments, math=math
    )


def random_recipe(subgraph, rng):
    if rng.random() < 0.5:
        return rng.choice(TEMPLATES)
    dimensions = space.dimensions(subgraph, host.machine())
    return space.recipe_of({name: rng.choice(values) for name, values in dimensions.items()})


def swapped(folder, parsed, calls, seed, math="exact", optimised=False):
    """With random recipes. Its `swapped_calls` counts the runs of tuned nests."""
    rng, made = random.Random(seed), {}
    machine = rng.choice([host.machine(), replace(host.machine(), l1=512, l2=2048, l3=8192)])
    for found, call in calls:
        ready = prepared(found, call, math)
        bodies = [recipe.adapt(random_recipe(s, rng), s, machine)[1] for s in ready.subgraphs]
        with mock.patch.object(work, "WORTH_THREADS", 10 ** rng.uniform(0, 3.5)):
            kernel = generate(assemble(ready.program, bodies), machine, frozenset(), (), False)
        made[found.span] = found, *kernels.wrapped(found.nest, kernel, ready.interface.results)
    texts = {symbol: text for _, symbol, text in made.values()}
    counting = COUNTING + "".join(f"COUNTED({symbol})\n" for symbol in texts)
    own = hooks.hooked(parsed.text, [(f, f"counted_{symbol}") for f, symbol, _ in made.values()])
    flags = [
        toolchain.native(),
        *building.entry_options("", parsed.macros),
        *["-O0"] * (not optimised),
    ]
    return library(folder, "swapped", own, [counting, *texts.values()], flags)


def swapped_calls(made):
    return ctypes.c_int.in_dll(made, "swapped_calls").value
