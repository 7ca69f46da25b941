"""The real programs, unedited, with the recipes that are predicted for them."""

import importlib
import re

import pytest

from tests.support import agree
from tests.test_programs import NAMES
from tuner import pipeline
from tuner.runtime import targets
from tuner.runtime.device import nvrtc
from tuner.search.choose import choose
from tuner.search.placement import placed
from tuner.transforms import recipe
from tuner.transforms.steps.gpu.kernels import has_host_loops

ON_THE_CPU = {
    "affine_gap_align": "too little of its work can run in parallel",
    "ldl_skyline": "too short to repay launching",
    "local_kriging": "too short to repay launching",
}
PARALLEL = [name for name in NAMES if name not in ON_THE_CPU]


def program(name):
    module = importlib.import_module(f"tests.programs.{name}")
    return getattr(module, name), getattr(module, f"example_{name}")


def runs_in_kernels(name, target):
    # The Harris response is a difference of nearly equal float32 products.
    compiled = agree(
        *program(name), target=target, rtol=1e-4 if name == "corner_response" else None
    )
    places = re.findall(r"runs: (.*)", compiled.explain())
    assert places and not any("host" in place for place in places)


@pytest.mark.parametrize("name", PARALLEL)
def test_every_loop_runs_in_opencl_kernels(opencl, name):
    runs_in_kernels(name, opencl)


@pytest.mark.gpu
@pytest.mark.kernels
@pytest.mark.parametrize("name", PARALLEL)
def test_every_loop_runs_in_cuda_kernels(gpu, name):
    runs_in_kernels(name, gpu)


@pytest.mark.parametrize("name", NAMES)
def test_cuda_compiles_without_spills_unless_it_stays_on_the_cpu(compiler, name):
    function, example = program(name)
    on_cpu = pipeline.prepare(function, example())
    for arch in ("sm_80", "sm_90"):
        placement = placed(on_cpu, targets.typical("cuda", arch))
        assert ON_THE_CPU.get(name, "") in placement.reason
        assert bool(placement.reason) == (name in ON_THE_CPU)
        if not placement.reason:
            prepared = placement.prepared
            pairs = zip(choose(prepared).choices, prepared.subgraphs, strict=True)
            bodies = [recipe.apply(choice.recipe, one, prepared.machine) for choice, one in pairs]
            assert not any(map(has_host_loops, bodies))
            source = pipeline.device_source(prepared, bodies)
            _, said = nvrtc.build(source, arch, "-Xptxas=-v", "-no-cache")
            spills = re.findall(r"(\d+) bytes spill", said)
            assert len(spills) >= 2 * source.count("__global__") and set(spills) == {"0"}
