"""Searches and contests happen once, and their winners are what runs."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import tuner
from benchmarks.models.blocks import BLOCKS
from tests.models.support import agree, compiled, normal
from tuner.db.database import Database
from tuner.models import decisions
from tuner.search import tuning


@pytest.fixture
def searches(monkeypatch):
    names, tune = [], tuning.tune

    def counted(*args, **kwargs):
        names.append(kwargs["name"])
        return tune(*args, **kwargs)

    monkeypatch.setattr(tuning, "tune", counted)
    return names


def rigged(monkeypatch, seconds):
    """Both contenders still run."""
    monkeypatch.setattr(
        decisions, "_least_seconds", lambda both: [one() for one in both] and seconds
    )


def test_repeated_layers_are_tuned_once_and_the_database_spares_the_next_search(
    searches, monkeypatch, tmp_path
):
    def layers(x):
        for _ in range(3):
            x = F.gelu(x).sort().values
        return x

    x = normal(64, 256, grad=False)
    agree(layers, x, trials=2)
    assert searches == ["gelu"]
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    for trials in (2, 0):
        agree(layers, x, trials=trials)
        assert (
            "gelu (3 times): compiled to C (math=safe), with the recipes that tuning"
            in tuner.models.explain()
        )
    assert searches == ["gelu"]


@pytest.mark.parametrize(("seconds", "wins"), [([1.0, 2.0], 1), ([1.0, 1.0], 0)])
def test_a_product_is_ours_only_where_it_measured_faster(monkeypatch, seconds, wins):
    rigged(monkeypatch, seconds)
    layer = nn.Linear(200, 100)
    for trials in (1, 0):
        with torch.no_grad():
            agree(layer, normal(90, 200, grad=False), trials=trials)
        assert f"addmm; our code runs {wins}" in tuner.models.explain()
        rigged(monkeypatch, seconds[::-1])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_our_depthwise_convolution(monkeypatch, layout):
    rigged(monkeypatch, [1.0, 2.0])
    monkeypatch.setattr("tuner.models.regions._WORTH_A_SEARCH", 2**40)
    x = normal(3, 20, 24, 27, grad=False).contiguous(memory_format=layout).requires_grad_()
    agree(nn.Conv2d(20, 20, (3, 5), 1, (1, 0), groups=20).to(memory_format=layout), x, trials=1)
    assert tuner.models.explain().count("our code runs 1") == 2


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("stride", "wins"), [(1, 2), ((2, 3), 1)])
def test_our_pointwise_convolution(monkeypatch, layout, stride, wins):
    rigged(monkeypatch, [1.0, 2.0])
    x = normal(3, 10, 7, 9, grad=False).contiguous(memory_format=layout).requires_grad_()
    agree(nn.Conv2d(10, 6, 1, stride).to(memory_format=layout), x, trials=1)
    assert tuner.models.explain().count("our code runs 1") == wins


def saved_by(function, inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function(*inputs)
    return {one.data_ptr() for one in saved}


@pytest.mark.parametrize("name", ["mish", "layer_norm", "masked_softmax", "swiglu", "bias_gelu"])
def test_our_reverse_mode_saves_only_the_inputs(name):
    block, inputs = BLOCKS[name](True)
    fast = compiled(block, backward="own")
    assert "pullback" in agree(block, *inputs, fast=fast).ours
    if name != "masked_softmax":
        assert saved_by(fast, inputs) == {x.data_ptr() for x in (*inputs, *block.parameters())}


@pytest.mark.parametrize(("seconds", "is_ours"), [([1.0, 2.0], True), ([2.0, 1.0], False)])
def test_the_faster_backward_pass_is_chosen_and_stored(monkeypatch, seconds, is_ours):
    def gated(x):
        return x * torch.tanh(F.softplus(x))

    monkeypatch.setattr("tuner.models.regions._WORTH_A_SEARCH", 2**40)
    rigged(monkeypatch, seconds)
    for trials in (1, 0):
        assert ("pullback" in agree(gated, normal(200, 200), trials=trials).ours) == is_ours
    with Database() as database:
        assert len(database.decisions("backward")) == 1


@pytest.mark.parametrize(
    ("before", "is_ours"), [(nn.GroupNorm(4, 200), False), (nn.Linear(200, 200), True)]
)
def test_no_contest_cuts_a_run_from_what_it_fuses_with(monkeypatch, before, is_ours):
    monkeypatch.setattr("tuner.models.regions._WORTH_A_SEARCH", 2**40)
    rigged(monkeypatch, [1.0, 2.0])
    found = agree(nn.Sequential(before, nn.SiLU()), normal(200, 200), trials=1)
    assert ("pullback" in found.ours) == is_ours


def test_our_reverse_mode_far_out_and_at_zero():
    x = torch.tensor([-1000.0, -200, -100, -88.5, -50, 0, 50, 200], requires_grad=True)
    found = agree(
        lambda x, y: F.silu(x * 1).sigmoid() + F.mish(x) + y**y,
        x,
        (0 * x).detach().requires_grad_(),
        backward="own",
    )
    assert "pullback" in found.ours
