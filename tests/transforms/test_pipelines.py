"""Pipelines, recomputation and layouts: the steps that change temporaries."""

import random
import re

import numpy as np
import pytest

from tests.support import normal
from tests.transforms.compiled import matches
from tests.transforms.notation import SMALL, outputs, program
from tuner import pipeline
from tuner.transforms import recipe
from tuner.transforms.cut import assemble, cut
from tuner.transforms.printer import show_program
from tuner.transforms.steps import Fuse, Layout, Pipeline, Recompute, TimeTile, Vectorise

MODES = [
    Pipeline("rolling", 1),
    Pipeline("rolling", 3),
    Pipeline("tiles", 5),
    Pipeline("shared", 99),
]
SIZES = [(61, 23), (17, 40), (5, 19), (3, 3)]


def image(rows, columns):
    return (normal(rows, columns),)


def edges(a):
    p = np.pad(a, 2, mode="reflect")
    h = p[:, :-4] * p[:, 4:] + p[:, 2:-2]
    smooth = h[:-4] - 2 * h[1:-3] + h[4:]
    gy, gx = np.gradient(smooth)
    return np.abs(gx) * gy


def columns_solved(a):
    c, x = np.empty(a.shape), np.empty(a.shape)
    rhs = a * a
    rhs[0] += 1
    c[0], x[0] = a[0], rhs[0]
    for i in range(1, len(a)):
        pivot = 9 + np.abs(c[i - 1])
        c[i] = a[i] / pivot
        x[i] = (rhs[i] - x[i - 1]) / pivot
    for i in reversed(range(len(a) - 1)):
        x[i] -= c[i] * x[i + 1]
    return x


@pytest.mark.parametrize("step", MODES)
def test_a_pipeline_with_reflected_edges(step):
    assert step in matches(edges, image, SIZES, (Fuse(), step, Vectorise("unit")))


def test_line_buffers_are_a_few_rows_high():
    prepared = pipeline.prepare(edges, image(61, 23))
    (subgraph,) = prepared.subgraphs
    body = recipe.apply((Fuse(), Pipeline()), subgraph, SMALL)
    text = show_program(assemble(prepared.program, [body]))
    heights = re.findall(r"alloc \S+ float64\[(.*),", text)
    assert heights[0] == "a_n0" and len(heights) > 2 and max(map(int, heights[1:])) <= 8


def test_recurrences_run_in_panels_of_columns():
    step = Pipeline("tiles", 2)
    assert step in matches(columns_solved, image, SIZES, (Fuse(), step, Vectorise("unit")))


@pytest.mark.parametrize("step", MODES)
def test_a_sum_at_the_end_counts_each_row_once(step):
    def roughness(a):
        d = a[1:] * a[:-1] - a[1:]
        return np.sum((d[2:] - d[:-2] + d[1:-1]) ** 2)

    assert step in matches(roughness, image, SIZES[:3], (step,), math="safe", rtol=1e-12)


def test_an_update_in_place_is_only_shared():
    def red_black(a):
        for i in (1, 2):
            a[i:-1:2] += 0.25 * (a[i - 1 : -2 : 2] + a[i + 1 :: 2])
        return a[1:] - a[:-1]

    assert matches(red_black, image, [(61, 23), (41, 20), (7, 19)], tuple(MODES)) == {MODES[-1]}


def test_cheap_temporaries_are_computed_again():
    def fluxes(a):
        d = a[1:] * a[:-1] + a[1:]
        return d[1:] - d[:-1]

    assert not matches(fluxes, image, SIZES, (Recompute(1),))
    assert matches(fluxes, image, SIZES, (Recompute(2),))


def test_a_temporary_whose_source_changes_is_kept():
    def stale(a):
        d = a[1:] * a[:-1] + a[1:]
        a[1:-1] = d[1:] - d[:-1]

    assert not matches(stale, image, SIZES, (Recompute(256),))


def test_points_are_copied_by_coordinate():
    def nearest(p):
        return ((p[:, None, :] - p[None, :, :]) ** 2).sum(axis=2).max(axis=1)

    step = Layout("inner")
    taken = matches(nearest, image, [(100, 3), (7, 3)], (Fuse(), step), math="safe", rtol=1e-12)
    assert step in taken


def random_chain(rng):
    """Stages that read and write rows of three arrays at small offsets, some with wrap-around."""
    lines, wraps = [], rng.random() < 0.3

    def element(name, counter):
        offset = rng.randint(-2, 2)
        row = f"wrap({counter} + {offset}, size)" if wraps else f"{counter} + {offset}"
        return f"{name}[{row}, j]"

    names = ["A", "B", "C"]
    for _ in range(rng.randint(2, 4)):
        target, *sources = rng.sample(names, 3)
        value = " - ".join(element(rng.choice(sources), "i") for _ in range(2))
        margin = 0 if wraps else rng.randint(2, 3)
        lines += [f"for i in range({margin}, size - {margin}):", "    for j in range(2):"]
        lines.append(f"        {target}[i, j] = minimum(maximum({value}, -50), 50)")
        if rng.random() < 0.3:
            ends = rng.choice([("0", "1"), ("size - 1", "size - 2"), ("0", "size - 2")])
            lines.append(f"{target}[{ends[0]}, 0] = {target}[{ends[1]}, 0]")
    return "for t in range(m):\n" + "\n".join(f"    {line}" for line in lines)


def test_random_chains_have_no_race():
    tiled = 0
    for seed in range(25):
        rng = random.Random(seed)
        original = program(random_chain(rng))
        cut_up, subgraphs = cut(original)
        step = rng.choice(
            [TimeTile(rng.randint(1, 4), rng.choice([1, 256])), Pipeline("shared", 256)]
        )
        adapted = [recipe.adapt((step,), subgraph, SMALL) for subgraph in subgraphs]
        tiled += any(taken for taken, _ in adapted)
        changed = assemble(cut_up, [body for _, body in adapted])
        for sizes in [(110, 3, 0), (rng.randint(2, 30), 4, 0)]:
            assert outputs(changed, *sizes) == outputs(original, *sizes), seed
    assert tiled >= 20


def test_the_channels_of_a_batch_of_images_are_not_rolled():
    def centred(x):
        return x - x.mean(axis=(0, 1, 2))

    def images(channels):
        return (np.arange(5.0 * 6 * 7 * channels).reshape(5, 6, 7, channels),)

    assert not matches(centred, images, [(19,)], (Pipeline(),))
    assert matches(centred, images, [(19,)], (Pipeline("tiles"),))
