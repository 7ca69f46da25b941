"""The table's rows and the decompositions, against PyTorch's own kernels."""

import pytest
import torch
from torch.nn import functional as F

from tests.models.support import agree, compiled, normal

SPECIAL = torch.tensor(
    [0.0, -0.0, 1, -1, 0.5, 3, -7.5, 25, -100, 100, torch.inf, -torch.inf, torch.nan]
)


def elementary(x):
    names = "exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan sinh cosh tanh asin acos atan"
    names += (
        " asinh acosh atanh erf erfc sigmoid reciprocal floor ceil trunc round abs neg sign relu"
    )
    return [getattr(torch, name)(x) for name in (*names.split(), "isnan", "isinf", "logical_not")]


def activations(x):
    names = "mish silu gelu elu selu softplus hardswish hardsigmoid hardtanh leaky_relu logsigmoid"
    return [getattr(F, name)(x) for name in names.split()], F.gelu(x, approximate="tanh")


def pairs(x, y):
    names = "add sub mul div maximum minimum atan2 hypot copysign fmod remainder pow eq ne lt ge"
    powers = [x**k for k in (2, 3, 0.5, -0.5, -1, -2, 1.5)]
    return [getattr(torch, name)(x, y) for name in names.split()], powers, x.clamp(y, y + 1)


def test_special_values():
    for function in (elementary, pairs):
        inputs = torch.cartesian_prod(SPECIAL, SPECIAL).T[: 1 + (function is pairs)]
        actual, expected = compiled(function)(*inputs), function(*inputs)
        torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_activations_and_their_slopes(dtype):
    x = torch.cat([SPECIAL[:-3], 4 * normal(50, grad=False)]).to(dtype).requires_grad_()
    # PyTorch's own slope of hardsigmoid has single precision.
    assert not agree(activations, x, tolerance=2e-5 if dtype == torch.float32 else 0.1).in_torch


def promotions(small, whole, real, flag, point):
    mixed = small + whole, whole / small.clamp(min=1), whole * 0.5, real + point, flag + flag
    divided = whole // 3, whole % 4, whole.div(3, rounding_mode="trunc"), whole.fmod(3)
    others = (
        small + 200,
        torch.where(flag, whole, real),
        flag.sum(),
        small.sum(),
        ~flag ^ (whole > 0.5),
    )
    return mixed, divided, others, real.to(torch.int32), 2 - flag.float(), point * 2


def test_types_follow_pytorch():
    small, whole = (
        torch.arange(90, 96, dtype=torch.uint8),
        torch.arange(-7, 11, 3, dtype=torch.int32),
    )
    point = torch.tensor(0.1, dtype=torch.float64)
    assert not agree(promotions, small, whole, 5 * normal(6, grad=False), whole > 0, point).in_torch


def reductions(x):
    sums = (
        x.sum(),
        x.sum((0, -1), True),
        x.mean(1),
        x.var(0),
        x.std(-1, correction=0),
        x.norm(dim=1),
    )
    ends = (
        x.amax(1),
        x.min(),
        x.max(2),
        x.argmin(),
        x.argmax(0, True),
        (x > 0).any(1),
        (x > -2).all(),
    )
    return sums, ends, x.logsumexp(0), x.softmax(1), x.log_softmax(-1)


def views(x):
    y = x.exp()
    left, right = y.split([1, 3], 1)
    joined = torch.cat([left, 2 * right.flip(0)], 1), torch.stack(y.unbind(2)[::2], 1)
    turned = y.permute(2, 0, 1).reshape(5, 12) + 1, y[1, None, :, -2:].expand(3, -1, -1) * 2
    return joined, turned, y[0].T.repeat(2, 1, 2), y[:, :1].squeeze() - 1, y.tril(), y.cumsum(1)


def indexing(x):
    index = (x[:, :2] > 0).long() + torch.arange(2)[:, None] * 2
    rows = index[0, :, 0]
    changed = x.clone()
    changed[1, 1:3] = 7
    changed[:, rows] += x[:, :2]
    taken = (
        x.gather(1, index),
        x.index_select(2, rows),
        x[:, -rows, rows],
        F.embedding(index, x[0], 1),
    )
    return taken, changed, x.scatter(1, index, 2.5), x.scatter_add(1, index, 2 * x[:, 2:])


def windows(x):
    padded = [F.pad(x, (1, 2, 0, 1), mode) for mode in ("constant", "reflect", "replicate")]
    pooled = F.max_pool2d(x, 3, 2, 1, return_indices=True), F.avg_pool2d(x, (2, 3), 1, 1)
    return padded, pooled


def losses(x):
    scores, target = x[0], torch.tensor([1, 4, -100, 0])
    weight = torch.arange(1.0, 6.0)
    each = [F.cross_entropy(scores, target, weight, reduction=r) for r in ("mean", "sum", "none")]
    others = F.mse_loss(x[0], x[1]), F.binary_cross_entropy_with_logits(x[0], x[1].sigmoid())
    return each, others, F.group_norm(x, 2), F.rms_norm(x, (5,))


@pytest.mark.parametrize("function", [reductions, views, indexing, windows, losses])
def test_forward_and_backward(function):
    left = agree(function, normal(3, 4, 5)).in_torch
    assert all(name.endswith("_backward") for name in left), left


def test_a_window_of_nothing_but_minus_infinity_or_with_nan():
    x = torch.full((1, 2, 5, 5), -torch.inf)
    x[0, 1, 2, 1:3] = torch.nan
    agree(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


@pytest.mark.parametrize("bad", [4, -1])
def test_an_index_out_of_range_raises_what_pytorch_raises(bad):
    table, fast = normal(4, 3, grad=False), compiled(lambda t, i: F.embedding(i, t) * 2)
    assert torch.equal(fast(table, torch.tensor([3, 0])), table[[3, 0]] * 2)
    with pytest.raises(IndexError, match="index out of range in self"):
        fast(table, torch.tensor([1, bad]))


def test_other_operators_and_types_run_in_pytorch_and_are_reported():
    def mixed(x, whole):
        return x.exp().sort().values.lgamma() + 1, F.gelu(x.bfloat16()), whole // whole

    found = agree(mixed, normal(9, grad=False), torch.arange(1, 4))
    assert found.in_torch.keys() == {"sort", "lgamma", "gelu", "_to_copy", "floor_divide"}
    assert found.ours == {"exp": 1, "add": 1}
    assert found.share == 2 / 7
