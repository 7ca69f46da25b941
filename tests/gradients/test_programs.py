"""Real programs, unedited, have the gradients that central differences show."""

import importlib

import numpy as np
import pytest

import tuner
from benchmarks.cases import KERNELS, load
from benchmarks.gradients import NOT_REAL
from tests.gradients.differences import check, with_its_writes
from tuner.measure.shrinking import shrink
from tuner.runtime import trees


def in_float64(args):
    return trees.mapped(lambda x: x.astype(float) if getattr(x, "dtype", "") == "f" else x, args)


def program(name):
    return getattr(importlib.import_module(f"tests.programs.{name}"), name)


def small_inputs():
    r = np.random.default_rng(0)
    normal, uniform = r.standard_normal, r.uniform
    sites = np.indices((3, 3, 3)).reshape(3, -1).T * 1.15
    places, targets = uniform(0, 3, (20, 2)), uniform(0, 3, (6, 2))
    nearest = np.argsort(((targets[:, None] - places) ** 2).sum(2), axis=1)[:, :5].copy()
    starts = np.append(0, np.cumsum(r.integers(0, 5, 30)))
    sources = r.integers(0, 27, starts[-1])
    image = r.integers(0, 255, (14, 17, 3), np.uint8)
    book = *uniform(80, 120, (2, 40)), *uniform(0.2, 0.9, (2, 40)), r.random(40) < 0.5
    weights = normal(12), normal(12), normal((12, 36)) / 3, normal((12, 12))
    return {
        "adi_diffusion": (normal((9, 11)), uniform(0.5, 1.5, (9, 11)), 2e-4, 0.01, 3),
        "bilateral_denoise": (image[..., 0].copy(), 2, 2.0, 60.0),
        "causal_attention": (normal((2, 7, 12)), *weights, 3),
        "cgls_ridge": (normal((14, 9)), normal(14), 0.1, 4),
        "cloud_in_cell": (*uniform(-5, 5, (3, 40)), uniform(0.5, 1.5, 40), 5, 10.0),
        "corner_response": (image, 0.04),
        "gray_scott": (r.random((4, 5, 6)), r.random((4, 5, 6)), 5, 0.12, 0.06, 0.035, 0.062),
        "kmeans_step": (normal((50, 3)), normal((4, 3))),
        "layered_wave1d": (
            *(normal(30), normal(30), uniform(1500, 4000, 30), uniform(0, 0.1, 30)),
            *(8e-4, 5.0, r.integers(0, 30, 6), 11),
        ),
        "lbm_cylinder": (uniform(0.1, 0.2, (9, 6, 8)), r.random((6, 8)) < 0.2, 0.8, 3),
        "ldl_skyline": (
            r.random((12, 12)) + 12 * np.eye(12),
            np.maximum(np.arange(12) - r.integers(1, 6, 12), 0),
            normal(12),
        ),
        "lj_forces": (sites + uniform(-0.08, 0.08, sites.shape), 3.45, 1.5),
        "local_kriging": (places, normal(20), targets, nearest, 0.8, 0.05),
        "minplus_routes": (uniform(1, 9, (8, 8)), 2),
        "mp2_energy": (normal((6,) * 4), normal((6, 6)), np.array([-3, -1, 1, 2, 3, 4.0]), 2),
        "option_greeks": (*book, 0.03, 0.01),
        "pagerank_csr": (starts, sources, np.bincount(sources, minlength=30), 0.85, 1e-3),
        "redblack_helmholtz": (normal((9, 12)), 0.05, 1.5, 1e-3, 40),
    }


INPUTS = small_inputs()
# The first three round to float32 themselves, so their differences need long steps.
OPTIONS = {
    "bilateral_denoise": {"step": 2e-3, "rtol": 2e-2},
    "corner_response": {"step": 2e-3, "rtol": 2e-2},
    "convolution_layer": {"step": 1e-4, "rtol": 2e-2},
    "radial_profile": {"argnums": [0]},
}


def compare(name, function, args):
    check(with_its_writes(function), *args, **OPTIONS.get(name, {}))


@pytest.mark.parametrize("name", INPUTS)
def test_program(name):
    compare(name, program(name), INPUTS[name])


def test_the_other_programs_are_not_real_valued():
    align = importlib.import_module("tests.programs.affine_gap_align")
    with pytest.raises(tuner.Unsupported, match=r"affine_gap_align.py:\d+.*`subst`, which is int8"):
        tuner.vjp(align.affine_gap_align, *align.example_affine_gap_align(), argnums=[2])
    psi, trap = np.ones((4, 4), complex), np.ones((4, 4))
    args = psi, trap, 2.0, 0.1, 1e-3, 2
    split_step = program("split_step_condensate")
    with pytest.raises(tuner.Unsupported, match=r"condensate.py:\d+.*through complex numbers"):
        tuner.grad(lambda *args: split_step(*args)[1].sum(), 1)(*args)


HAVE_INDICES = {"sparse_rows", "sparse_smoother", "radial_profile"}


@pytest.mark.parametrize("name", sorted({path.stem for path in KERNELS.glob("*.py")} - NOT_REAL))
def test_kernel(name):
    module = load(KERNELS / f"{name}.py")
    args = in_float64(getattr(module, f"example_{name}")())
    if name == "classify_batch":  # So many units would put one at its kink.
        args = tuple(one[(slice(9),) * one.ndim].copy() for one in args)
    elif name == "normalise_and_pool":
        args = args[0][:2, :4, :6].copy(), *args[1:]
    elif name not in HAVE_INDICES:
        args = shrink(args, 10)
    compare(name, getattr(module, name), args)
