"""The preconditioned gradient against a dense solve with the damped Kronecker product."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tuner.kfac import KFAC

DAMPING = 0.02


@pytest.fixture(autouse=True)
def double():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def attached(model, **options):
    return KFAC(
        model,
        torch.optim.SGD(model.parameters(), 0.1),
        **{"damping": DAMPING, "kl_clip": None} | options,
    )


def dense(inputs, gradients, examples, has_bias, keep=lambda x: x):
    inputs = F.pad(inputs, (0, 1), value=1.0) if has_bias else inputs
    left, right = keep(examples * gradients.T @ gradients), keep(inputs.T @ inputs / len(inputs))
    whole, plain = torch.kron(left, right), gradients.T @ inputs
    return torch.linalg.solve(whole + DAMPING * torch.eye(len(whole)), plain.flatten()).view_as(
        plain
    )


def joined(weight, bias):
    return weight.flatten(1) if bias is None else torch.cat([weight.flatten(1), bias[:, None]], 1)


def gradient_of(module):
    return joined(module.weight.grad, getattr(module.bias, "grad", None))


def stepped(module, x, **options):
    """The result's gradient. An activation overwrites the result."""
    kfac, y = attached(module, **options), module(x)
    seed = torch.randn_like(y)
    slope = seed * (y > 0)
    y.relu_().backward(seed)
    kfac.step()
    return slope


@pytest.mark.parametrize("bias", [True, False, "frozen"])
@pytest.mark.parametrize("shape", [(5,), (7, 5), (3, 4, 5)])
def test_linear(shape, bias):
    layer, x = nn.Linear(5, 3, bias=bool(bias)), torch.randn(shape)
    if bias == "frozen":
        layer.bias.requires_grad_(False)
    rows = stepped(layer, x).view(-1, 3)
    torch.testing.assert_close(
        gradient_of(layer), dense(x.view(-1, 5), rows, len(rows), bias is True)
    )


def test_wide_factors_keep_their_diagonals():
    layer, x = nn.Linear(5, 4), torch.randn(9, 5)
    rows = stepped(layer, x, widest_factor=3)
    torch.testing.assert_close(
        gradient_of(layer), dense(x, rows, 9, True, lambda m: m.diag().diag())
    )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1, "bias": False},
        {"groups": 2, "dilation": 2, "padding": "valid"},
        {"padding": "same", "groups": 2},
        {"padding": "same", "dilation": 3, "padding_mode": "circular"},
        {"padding": 2, "padding_mode": "reflect", "groups": 4},
        {"padding": 1, "padding_mode": "replicate", "stride": 3},
    ],
    ids=str,
)
def test_convolution(axes, options):
    layer, x = (
        (nn.Conv1d, nn.Conv2d)[axes - 1](4, 8, (2, 3)[:axes], **options),
        torch.randn(3, 4, *(7, 6)[:axes]),
    )
    probe, width = copy.deepcopy(layer), 8 // layer.groups
    slopes = stepped(layer, x).movedim(1, -1).reshape(-1, 8)
    # With one weight of 1, PyTorch's own convolution gives one column of the windows.
    columns, probe.bias = [], None
    for unit in torch.eye(layer.weight[0].numel()):
        probe.weight.data = unit.expand(8, -1).reshape(layer.weight.shape)
        columns.append(probe(x).detach().movedim(1, -1).reshape(-1, 8))
    windows = torch.stack(columns, -1)
    expected = [
        dense(windows[:, k], slopes[:, k : k + width], 3, layer.bias is not None)
        for k in range(0, 8, width)
    ]
    torch.testing.assert_close(gradient_of(layer), torch.cat(expected))


@pytest.mark.parametrize("padding", [None, 2])
def test_embedding(padding):
    layer, words = nn.Embedding(9, 4, padding), torch.randint(7, (5, 4))
    if padding:
        layer.weight.data[padding] = 1
    slopes, real = stepped(layer, words).view(-1, 4), (words != (padding or -1)).view(-1, 1)
    expected = dense(F.one_hot(words, 9).view(-1, 9).double() * real, slopes * real, 20, False)
    torch.testing.assert_close(layer.weight.grad, expected.T)


@pytest.mark.parametrize(
    "options", [{}, {"batch_first": True, "bias": False}, {"kdim": 3, "vdim": 5}], ids=str
)
def test_attention(options):
    layer = nn.MultiheadAttention(6, 2, **options)
    for one in layer.parameters():
        nn.init.normal_(one, std=0.5)
    inputs = [
        torch.randn(3, length, width)
        for length, width in ((4, 6), (5, layer.kdim), (5, layer.vdim))
    ]
    mask, seed, kfac = torch.randn(4, 5), torch.randn(3, 4, 6), attached(layer)
    turned = (lambda x: x) if layer.batch_first else (lambda x: x.transpose(0, 1))
    y = turned(layer(*map(turned, inputs), attn_mask=mask)[0])
    y.backward(seed)
    kfac.step()

    def projections(get):
        packed, bias = layer.in_proj_weight, layer.in_proj_bias
        weights = (
            [get(getattr(layer, f"{x}_proj_weight")) for x in "qkv"]
            if packed is None
            else get(packed).chunk(3)
        )
        return list(zip(weights, [None] * 3 if bias is None else get(bias).chunk(3), strict=True))

    made = [F.linear(x, *pair) for x, pair in zip(inputs, projections(lambda x: x), strict=True)]
    heads = (x.unflatten(-1, (2, 3)).transpose(1, 2) for x in made)
    mixed = F.scaled_dot_product_attention(*heads, mask).transpose(1, 2).flatten(2)
    torch.testing.assert_close(
        y, expected := F.linear(mixed, layer.out_proj.weight, layer.out_proj.bias)
    )
    slopes = [*torch.autograd.grad(expected, made, seed), seed]
    found = [
        *(joined(*pair) for pair in projections(lambda x: x.grad)),
        gradient_of(layer.out_proj),
    ]
    for ours, x, slope in zip(found, [*inputs, mixed.detach()], slopes, strict=True):
        rows = x.flatten(0, 1)
        torch.testing.assert_close(
            ours, dense(rows, slope.flatten(0, 1), len(rows), "bias" not in options)
        )


def test_a_shared_layer_has_the_rows_of_all_its_calls():
    first, second, x = (
        nn.Linear(4, 4, bias=False),
        nn.Linear(4, 4, bias=False),
        torch.randn(3, 5, 4),
    )
    second.weight, seed = first.weight, torch.randn(3, 5, 4)
    kfac = attached(nn.ModuleList([first, second]))
    first(torch.randn(2, 4))
    torch.stack([first(x[0]), first(input=x[1]), second(x[2])]).backward(seed)
    kfac.step()
    torch.testing.assert_close(first.weight.grad, dense(x.view(-1, 4), seed.view(-1, 4), 15, False))


def test_other_parameters_keep_their_gradients_and_are_listed():
    parts = {
        "words": nn.Embedding(7, 4),
        "frozen": nn.Linear(4, 4, bias=False).requires_grad_(False),
        "norm": nn.LayerNorm(4, bias=False),
    }
    parts |= {
        "left": nn.Linear(4, 4, bias=False),
        "used": nn.Linear(4, 4),
        "head": nn.Linear(4, 7, bias=False),
        "unused": nn.Linear(1, 1),
    }
    model = nn.ModuleDict(parts)
    model.head.weight = model.words.weight
    kfac = attached(model, skip=["le*"])
    nn.Sequential(*list(parts.values())[:-1])(torch.arange(7)).sin().sum().backward()
    before = {
        name: one.grad.clone() for name, one in model.named_parameters() if one.grad is not None
    }
    kfac.step()
    assert kfac.layers == ["used", "unused"]
    assert kfac.plain == {
        "words.weight": "shared by unlike layers",
        "frozen.weight": "frozen when KFAC was made",
        "norm.weight": "not directly the weight or bias of a supported layer",
        "left.weight": "skipped",
    }
    assert [name for name, x in before.items() if not x.equal(model.get_parameter(name).grad)] == [
        "used.weight",
        "used.bias",
    ]
    assert model.unused.weight.grad is None
