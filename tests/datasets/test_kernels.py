"""The corpus keeps the rules in datasets/README.md."""

import runpy
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "datasets" / "kernels"
MODULES = [runpy.run_path(str(path)) for path in sorted(FOLDER.glob("*.py"))]
FAMILIES = [
    pytest.param(module[name], module[f"example_{name}"], id=name)
    for module in MODULES
    for name in module
    if f"example_{name}" in module
]


def outcome(kernel, example):
    arguments = example(1 / 64)
    with np.errstate(all="raise"):
        result = kernel(*arguments)
    return list(arguments) if result is None else [result, *arguments]


def size(arguments):
    return sum(np.asarray(argument).nbytes for argument in arguments)


def test_every_example_has_its_own_family():
    examples = [name for module in MODULES for name in module if name.startswith("example_")]
    assert len(set(examples)) == len(examples) == len(FAMILIES) >= 36


@pytest.mark.parametrize(("kernel", "example"), FAMILIES)
def test_results_are_finite_and_repeatable(kernel, example):
    for first, second in zip(outcome(kernel, example), outcome(kernel, example), strict=True):
        assert np.isfinite(first).all()
        np.testing.assert_array_equal(first, second, strict=True)
    assert size(example(1 / 8)) > 2 * size(example(1 / 64))
