"""A region writes over a library's result only where nothing can see that."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.models.support import agree, normal
from tests.models.test_rewrites import regions
from tuner.models.reuse import Reuse


def after_another_reader(a, b):
    y = a @ b
    return y.tanh() * (y.mean(0, keepdim=True) @ b)


def before_another_reader(a, b):
    y = a @ b
    return y.tanh() @ y


def also_returned(a, b):
    y = a @ b
    return y.tanh(), y[1]


def seen_by_an_unknown_operator(a, b):
    y = a @ b
    return y.tanh() + y.sort().values


def also_read_across(a, b):
    y = a @ b
    return y.tanh() + y.T


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda a, b: F.gelu(a @ b), 1),
        (lambda a, b: F.layer_norm(a @ b + a, (6,)), 1),
        (lambda a, b: (a @ b).view(2, 3, 6).softmax(2), 1),
        (after_another_reader, 1),
        (before_another_reader, 0),
        (also_returned, 0),
        (seen_by_an_unknown_operator, 0),
        (also_read_across, 0),
        (lambda a, b: a.tanh() + b, 0),
        (lambda a, b: (a @ b).double(), 0),
        (lambda a, b: a @ b + b[a[0].gt(0).long()], 0),
    ],
)
def test_only_a_dead_result_is_written_over(function, count):
    agree(function, normal(6, 6, grad=False), normal(6, 6, grad=False).flip(0))
    assert sum("[...] =" in region.text for region in regions()) == count


def test_what_the_backward_pass_needs_is_kept():
    agree(lambda a, b: F.gelu(F.gelu(a @ b) @ b), normal(5, 6), normal(6, 6))
    is_written = {region.name: "[...] =" in region.text for region in regions()}
    assert not is_written["gelu"]
    assert is_written["gelu+gelu_backward"]


def test_a_result_with_other_strides_than_foretold_is_copied():
    given = torch.arange(6.0).view(2, 3)
    assert np.shares_memory(Reuse(0, 0, (0, 1)).lent(given), given.numpy())
    turned = Reuse(0, 0, (1, 0)).lent(given)
    assert turned.flags.f_contiguous
    assert turned.tolist() == given.tolist()
