"""Each rewrite keeps the result, and leaves the calls that it promises."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.models.support import agree, assert_close, compiled, normal
from tuner.models import accounts
from tuner.models.regions import Region


def regions():
    calls = (call for account in accounts._recorded for call, _ in account.calls)
    return [call for call in calls if isinstance(call, Region)]


def test_a_bias_and_an_activation_are_one_epilogue():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4))
    with torch.no_grad():
        assert agree(model, normal(2, 3, 8)).library == {"mm": 1, "addmm": 1}
    assert [region.name for region in regions()] == ["addmm+gelu"]
    assert "reshape" not in regions()[0].text


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: (a * 0.25) @ (b / 3),
        lambda a, b: (a @ b) * 0.125,
        lambda a, b: (a[0] @ b[0]).T.contiguous(),
        lambda a, b: a[0].T.contiguous() @ a[1],
    ],
)
def test_scales_and_transposes_go_into_products(product):
    agree(product, normal(2, 5, 7, grad=False), normal(2, 7, 3, grad=False))
    assert not regions()


def test_exact_arithmetic_keeps_a_scale_where_it_is():
    agree(lambda a: (a * 0.3) @ a, normal(4, 4, grad=False), math="exact")
    assert len(regions()) == 1


def test_bias_dropout_residual_and_norm_fuse_in_both_passes():
    def joined(x, skip, bias):
        return F.layer_norm(F.dropout(x + bias, 0.1) + skip, (24,), bias, bias)

    agree(joined, normal(3, 5, 24), normal(3, 5, 24), normal(24))
    assert len(regions()) == 2


def test_frozen_batch_norm_goes_into_the_weights_and_follows_their_changes():
    model = nn.Sequential(nn.Conv2d(3, 5, 3, bias=False), nn.BatchNorm2d(5))
    x = normal(2, 3, 8, 8, grad=False)
    model(x)
    fast = compiled(model.eval(), freeze=True)
    with torch.no_grad():
        for _ in range(2):
            agree(model, x, fast=fast)
            model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()})
    assert not regions()


def test_weights_that_are_not_frozen_may_change_unseen():
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5)).eval()
    fast, x = compiled(model), normal(2, 3, 8, 8, grad=False)
    with torch.no_grad():
        fast(x)
        model[1].weight.data *= 2
        assert_close(fast(x), model(x))


def test_constants_are_worked_out_once():
    def positions(x):
        return x * torch.arange(9.0).lgamma().cumsum(0).clamp(max=3)

    assert not agree(positions, normal(9, grad=False)).in_torch
    assert [region.name for region in regions()] == ["mul"]


def test_frozen_weights_follow_a_fused_optimiser():
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5)).eval()
    fast, x = compiled(model, freeze=True), normal(2, 3, 8, 8, grad=False)
    for _ in range(2):
        with torch.no_grad():
            assert_close(fast(x), model(x))
        model(x).square().sum().backward()
        torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()


def test_a_copy_that_is_addressed_by_offset_stays():
    agree(lambda x: x[1:].clone()[1:].as_strided((2,), (1,), 0) + 1, normal(5, grad=False))
