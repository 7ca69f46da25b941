"""What the GPU steps make of a nest, and what they refuse. No device is needed."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.device import functions as f
from tests.device.support import mapping, scheduled
from tests.support import normal
from tuner.runtime import host, targets
from tuner.transforms import recipe, space
from tuner.transforms.errors import IllegalStep
from tuner.transforms.steps import Fuse, Gemm, Grid, Parallelise, Rows, Tiles
from tuner.transforms.templates import FOR_DEVICES

GPU = targets.typical("cuda", "sm_90")
SQUARE = normal(70, 70)


def subgraph_of(function, *args):
    return max(scheduled(function, args, GPU)[0].subgraphs, key=lambda one: len(repr(one.body)))


@pytest.mark.parametrize(("order", "fastest"), [("C", "x_n1"), ("F", "x_n0")])
def test_neighbouring_threads_take_neighbouring_elements(order, fastest):
    def double(x):
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                x[i, j] *= 2

    text = mapping(double, (np.array(normal(50, 60), order=order),))
    assert re.findall(r"let count\S* = maximum\((?:0, )?(\w+)", text)[-1] == fastest


def test_independent_nests_share_a_launch_and_a_point_source_gets_one_thread():
    def fields(ez, hx, hy, steps):
        for _ in range(steps):
            hx[:, :-1] -= ez[:, 1:] - ez[:, :-1]
            hy[:-1] += ez[1:] - ez[:-1]
            ez[1:, 1:] += hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1]
            ez[5, 5] += 1

    text = mapping(fields, (SQUARE, SQUARE + 1, SQUARE + 2, 40))
    assert re.findall(r"in thread\(0, (\d+)\)", text) == ["256", "256", "1"]


def test_a_sweep_through_rows_gives_each_column_a_thread():
    def sweep(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1] * a[i]

    text = mapping(sweep, (SQUARE,))
    assert text.index("in thread(") < text.index("in range(1, a_n0)")


def test_a_recurrence_stays_on_the_host():
    lines = mapping(f.recurrence, (normal(99),)).splitlines()
    assert "for i in range(1, x_n0):" in [re.sub(r"\bi\S*(?= in)", "i", line) for line in lines]


def test_scatters_need_atomics():
    args = np.zeros(99, int), normal(99), normal(30), normal(30)
    assert mapping(f.scatter, args).count("(atomic)") >= 2
    assert "thread" not in mapping(f.scatter, args, (Grid(atomics=False),))
    assert "thread" not in mapping(f.scatter, args, has_wide_atomics=False)


def test_a_device_without_float64_gets_none():
    assert "thread" not in mapping(f.scale, (SQUARE, SQUARE + 1), has_float64=False)
    single = SQUARE.astype(np.float32)
    assert "thread" in mapping(f.scale, (single, single + 1), has_float64=False)


def test_products_go_to_blas_only_where_there_is_one_and_not_in_long_batches():
    assert "call dgemm" in mapping(f.product, (SQUARE, SQUARE + 1), has_blas=True)
    for args, has_blas in (((SQUARE, SQUARE + 1), False), ((normal(40, 30, 30),) * 2, True)):
        text = mapping(f.product, args, has_blas=has_blas)
        assert "call" not in text and "in shared" in text


@pytest.mark.parametrize(
    ("step", "limits", "reason"),
    [
        (Grid(512), {"most_threads": 256}, "at most 256 threads"),
        (Tiles(8, 32), {}, "shared memory"),
        (Tiles(), {"most_threads": 128}, "at most 128 threads"),
        (Tiles(), {"argument_bytes": 32}, "too many parameters"),
        (Gemm(), {}, "no BLAS"),
        (Parallelise("free"), {}, "for the CPU"),
    ],
)
def test_a_step_beyond_the_devices_limits_is_refused(step, limits, reason):
    machine = targets.machine_with(replace(GPU, **limits))
    with pytest.raises(IllegalStep, match=reason):
        recipe.apply((step,), subgraph_of(f.product, SQUARE, SQUARE + 1), machine)


@pytest.mark.parametrize("step", [Tiles(), Rows(), Grid()])
def test_the_cpu_takes_no_gpu_step(step):
    with pytest.raises(IllegalStep, match="not a GPU"):
        recipe.apply((step,), subgraph_of(f.softmax, SQUARE), host.machine())


def test_rows_are_refused_where_a_thread_for_each_is_better():
    with pytest.raises(IllegalStep, match="no nest has rows"):
        columns = subgraph_of(lambda x: x.sum(axis=0), SQUARE)
        recipe.apply((Rows(),), columns, targets.machine_with(GPU))


def test_the_search_space_holds_the_cautious_recipe():
    machine, subgraph = targets.machine_with(GPU), subgraph_of(f.softmax, SQUARE)
    dimensions = space.dimensions(subgraph, machine)
    assert {"rows", "grid.threads", "fuse"} <= dimensions.keys() and "vector" not in dimensions
    legal = recipe.accepted(FOR_DEVICES[0], subgraph, machine)[0]
    assert space.recipe_of(space.point_of(legal, dimensions)) == legal == (Fuse(), Rows(), Grid())
