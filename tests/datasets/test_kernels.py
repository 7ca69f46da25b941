"""The corpus and its generator keep the rules in datasets/README.md."""

import functools
import runpy
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

from tests.support import agree
from tuner.cli.discovery import discover
from tuner.pipeline import prepare
from tuner.runtime import host
from tuner.transforms import recipe, steps, walk
from tuner.transforms.expr import Op
from tuner.transforms.ir import For, Store
from tuner.transforms.loops import has_loops

FOLDER = Path(__file__).parents[2] / "datasets" / "kernels"
SMALLEST, MIDDLE = 1 / 512, 1 / 16


def calls_in(path):
    """Each kernel's name with its variant, and the kernel with its example."""
    module = runpy.run_path(str(path))
    for source in discover([path]).sources:
        for name in source.functions:
            example = module[f"example_{name}"]
            variants = typing.get_args(typing.get_type_hints(example).get("variant"))
            for variant in variants:
                yield (
                    f"{name}[{variant}]",
                    (module[name], functools.partial(example, variant=variant)),
                )
            if not variants:
                yield name, (module[name], example)


FOUND = [call for path in sorted(FOLDER.glob("*.py")) for call in calls_in(path)]
CALLS = dict(FOUND)


def family(name):
    return name.partition("[")[0].partition("__")[0]


NOT_GENERATED = {family(name) for name in CALLS if not name.startswith("random_")}


@functools.cache
def prepared(name):
    kernel, example = CALLS[name]
    return prepare(kernel, example(MIDDLE))


def families_where(holds):
    return {family(name) for name in CALLS if any(map(holds, prepared(name).subgraphs))}


def outcome(kernel, example):
    arguments = example(SMALLEST)
    with np.errstate(all="raise"):
        result = kernel(*arguments)
    if result is None:
        return arguments
    return (*result, *arguments) if isinstance(result, tuple) else (result, *arguments)


def size(arguments):
    return sum(np.asarray(argument).nbytes for argument in arguments)


def check_results(kernel, example):
    for first, second in zip(outcome(kernel, example), outcome(kernel, example), strict=True):
        assert np.isfinite(first).all()
        np.testing.assert_array_equal(first, second, strict=True)


def generated(*options):
    command = [sys.executable, FOLDER.parent / "generate.py", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_corpus_is_wide_and_within_its_budget():
    assert len(CALLS) == len(FOUND)
    assert len(NOT_GENERATED) >= 250
    assert len(CALLS) <= 300


@pytest.mark.parametrize("name", CALLS)
def test_results_are_finite_and_repeatable(name):
    kernel, example = CALLS[name]
    check_results(kernel, example)
    assert 2 * size(example(SMALLEST)) < size(example(MIDDLE))
    assert size(example(SMALLEST)) < 256 * 1024


@pytest.mark.parametrize("name", CALLS)
def test_all_of_the_work_is_compiled_in_a_few_subgraphs(name):
    assert not prepared(name).interface.requests
    assert 1 <= len(prepared(name).subgraphs) <= 4


def computes(loop):
    """Whether it is an innermost loop that does more than fill or copy."""
    stores = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store)]
    works = any(store.accumulate or isinstance(store.value, Op) for store in stores)
    return works and not has_loops(loop.body)


def test_half_of_the_families_have_several_nests_in_a_subgraph():
    def has_several(subgraph):
        return sum(computes(s) for s in walk.statements(subgraph.body) if isinstance(s, For)) > 1

    assert 2 * len(families_where(has_several) & NOT_GENERATED) >= len(NOT_GENERATED)


def test_no_computation_is_in_two_families():
    owners = {}
    for name in CALLS:
        keys = frozenset(subgraph.key for subgraph in prepared(name).subgraphs)
        assert owners.setdefault(keys, family(name)) == family(name)


@pytest.mark.parametrize(
    "step",
    [
        steps.Blas(),
        steps.Blocks(),
        steps.Layout(),
        steps.Pack(),
        steps.Pipeline(),
        steps.Recompute(),
        steps.Skew(),
        steps.TimeTile(),
    ],
    ids=lambda step: step.name,
)
def test_each_specialised_step_applies_to_several_families(step):
    def applies(name):
        subgraphs = prepared(name).subgraphs
        return any(recipe.accepted((step,), one, host.machine())[0] for one in subgraphs)

    found = set()
    for name in filter(applies, CALLS):
        found.add(family(name))
        if len(found) == 4:
            break
    assert len(found) == 4


def test_types_and_layouts_vary():
    arguments = (argument for _, example in CALLS.values() for argument in example(SMALLEST))
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    wanted = {"float32", "float64", "uint8", "int16", "int32", "int64", "complex64", "complex128"}
    assert wanted <= {array.dtype.name for array in arrays}
    assert len({(array.flags.c_contiguous, array.flags.f_contiguous) for array in arrays}) == 4


@pytest.mark.parametrize(("variant", "share"), [("even", 0.5), ("skewed", 0.98)])
def test_the_share_of_a_sparse_matrix_in_its_first_half(variant, share):
    starts = CALLS[f"csr_product[{variant}]"][1](MIDDLE)[0]
    assert starts[len(starts) // 2] / starts[-1] == pytest.approx(share, abs=0.01)


def test_the_generated_file_is_what_the_generator_writes():
    assert generated().stdout == (FOLDER / "generated.py").read_text()


def test_other_seeds_give_other_kernels_that_compile(tmp_path):
    path = tmp_path / "more.py"
    path.write_text(generated("--first", "100", "--count", "24").stdout)
    calls = dict(calls_in(path))
    keys = set()
    for kernel, example in calls.values():
        check_results(kernel, example)
        keys.add(prepare(kernel, example(SMALLEST)).key)
    assert len(keys) == 24
    kernel, example = calls["random_100"]
    agree(kernel, lambda: example(SMALLEST))


def test_the_generator_refuses_a_negative_seed():
    result = generated("--first", "-1")
    assert result.returncode == 2
    assert "--first must be at least 0" in result.stderr
