"""Recipes as stored values, the templates, and the search space."""

import json
import subprocess
import sys

import pytest

from tests.transforms.notation import SMALL, subgraph
from tests.transforms.test_steps import PRODUCT, RECURRENCE, ROWS, SEMIRING
from tuner.transforms import recipe, space
from tuner.transforms.steps import (
    STEPS,
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Grid,
    Interchange,
    Layout,
    Pack,
    Parallelise,
    Pipeline,
    Prefetch,
    Recompute,
    Rows,
    Skew,
    Stream,
    Tile,
    Tiles,
    TimeTile,
    UnrollJam,
    Vectorise,
)
from tuner.transforms.templates import CAUTIOUS, TEMPLATES

EVERY_STEP = (
    AsWritten(),
    Blocks(16),
    Blas(parallel=False),
    Gemm(),
    Pack(False, 6, 3),
    Tiles(8, 8),
    Recompute(4),
    Fuse(2),
    Layout("next"),
    Skew(4, 256),
    TimeTile(8, 2),
    Pipeline("tiles", 4),
    Interchange("next", "inner"),
    Tile("reduction.0", 16),
    Parallelise("outer", "cyclic", 8),
    UnrollJam("outer", 3),
    Vectorise("unit", 4, masks=False),
    Prefetch(4),
    Stream(),
    Rows(64, every=True),
    Grid(128, 32, 2, part=False),
)


def stored(*steps, version=1):
    return json.dumps({"version": version, "steps": steps})


def test_every_step_survives_json():
    assert tuple(map(type, EVERY_STEP)) == STEPS
    assert recipe.from_json(recipe.to_json(EVERY_STEP)) == EVERY_STEP
    assert recipe.from_json(stored({"step": "tile", "rows": 8, "loop": "unit"})) == (
        Tile("unit", 8),
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        pytest.param("[" * 100_000, id="deep"),
        '{"version": 1}',
        '{"version": 1, "steps": {}}',
        stored(version=2),
        stored(version=True),
        stored("fuse"),
        stored({"step": "unheard_of"}),
        stored({"step": ["fuse"]}),
        stored({"step": "fuse"}),
        stored({"step": "fuse", "depth": 1, "extra": 1}),
        *(stored({"step": "fuse", "depth": depth}) for depth in (0, 9, 1.0, True, "1", None, [1])),
        stored({"step": "tile", "loop": "L0", "rows": 8}),
        stored({"step": "unroll_jam", "loop": "outer", "factor": 10**6}),
        stored({"step": "parallelise", "loop": "outer", "schedule": "guided", "chunk": 1}),
        pytest.param(stored(*[{"step": "as_written"}] * 100), id="long"),
    ],
)
def test_malformed_recipes_are_rejected(text):
    with pytest.raises(ValueError):
        recipe.from_json(text)


def test_reading_recipes_does_not_import_isl():
    code = "import sys, tuner.transforms.templates; sys.exit('islpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_roles_are_listed_and_renamed():
    steps = (Fuse(), Interchange("next", "inner"), Vectorise("unit"))
    assert recipe.roles_used(steps) == {"next", "inner", "unit"}
    renamed = recipe.rename_roles(steps, {"next": "inner", "inner": "outer"})
    assert renamed == (Fuse(), Interchange("inner", "outer"), Vectorise("unit"))


def test_recipes_read_as_words():
    assert recipe.describe(()) == "plain loops"
    assert recipe.describe((Fuse(), Parallelise("free"))) == "fuse; run the free loop in parallel"


def test_adapt_drops_the_steps_that_are_refused():
    rows = subgraph(ROWS)
    kept, body = recipe.adapt(CAUTIOUS, rows, SMALL)
    assert kept == CAUTIOUS[-2:]
    assert body == recipe.apply(kept, rows, SMALL)


def test_templates_are_distinct():
    assert len(set(map(recipe.digest, TEMPLATES))) == len(TEMPLATES) >= 20


def test_the_space_holds_only_what_can_apply():
    assert space.dimensions(subgraph(RECURRENCE), SMALL) == {}
    assert "blas" in space.dimensions(subgraph(PRODUCT), SMALL)
    assert "blas" not in space.dimensions(subgraph(SEMIRING), SMALL)


@pytest.mark.parametrize("source", [PRODUCT, ROWS, SEMIRING], ids=["product", "rows", "semiring"])
def test_templates_have_points_that_keep_their_steps(source):
    only = subgraph(source)
    dimensions = space.dimensions(only, SMALL)
    for template in TEMPLATES:
        point = space.point_of(template, dimensions)
        assert point.keys() == dimensions.keys()
        assert all(point[name] in values for name, values in dimensions.items())
        assert space.point_of(space.recipe_of(point), dimensions) == point
    cautious = space.recipe_of(space.point_of(CAUTIOUS, dimensions))
    assert recipe.adapt(cautious, only, SMALL)[1] == recipe.adapt(CAUTIOUS, only, SMALL)[1]
