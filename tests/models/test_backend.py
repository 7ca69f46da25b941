"""What users of `torch.compile` rely on: layouts, changing sizes, writes, draws and options."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import tuner
from benchmarks.models import networks
from tests.models.support import agree, assert_close, compiled, normal
from tuner.models.exchange import lent
from tuner.runtime import toolchain


def block(x, weight):
    return F.layer_norm(F.gelu(x) + x.mean(1, keepdim=True), weight.shape, weight).flatten(0, 1) * 2


def test_sizes_change_without_compiling_each():
    fast = compiled(block)
    for batch, length in ((3, 20), (5, 33), (2, 47), (17, 18), (1, 18), (0, 18)):
        agree(block, normal(batch, length, 24), normal(24), fast=fast)
    assert tuner.models.explain().count(", forward:") == 4


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.transpose(0, 3)[1:, :, ::2],
        lambda x: x[:1, :, :1].expand(3, -1, 4, -1),
    ],
)
def test_layouts_and_the_masks_of_dropout(layout):
    def scaled(x):
        return F.dropout(layout(x), 0.3), F.dropout(torch.tanh(layout(x)) * layout(x).sum(1, True))

    def given(x):
        return F.dropout(x.sin(), 0.25) + x.amax((2, 3), True)

    agree(scaled, normal(3, 4, 5, 6))
    x = layout(normal(3, 4, 5, 6, grad=False))
    torch.manual_seed(3)
    actual = compiled(given)(x), torch.rand(3)
    torch.manual_seed(3)
    assert_close(actual, (given(x), torch.rand(3)))


def test_a_channels_last_network_and_one_whose_features_are_viewed():
    model, (image,) = networks.efficientnet_block(True)
    last = {"memory_format": torch.channels_last}
    agree(model.to(**last).eval(), image.contiguous(**last))
    first, second = nn.Conv2d(4, 6, 3), nn.Conv2d(6, 5, 3)

    def features(x):
        early = first(x).relu()
        late = second(early).relu()
        return early[:, 1:], late.view(3, -1) + 1, (late * 2).as_strided((4, 4), (7, 2))

    agree(features, image.requires_grad_())


def test_writes_in_place_reach_the_caller():
    def update(x, state):
        state[1:].mul_(0.9).add_(x[:-1], alpha=0.1)
        y = x.clone()
        y[::2].relu_()
        return y, state.view(2, 3), x.clone(), torch.ones(3)

    x, state, fast = normal(6, grad=False), torch.ones(6), compiled(update)
    agree(update, x, state, fast=fast)
    _, view, copy, ones = fast(x, state)
    assert view.data_ptr() == state.data_ptr() and copy.data_ptr() != x.data_ptr()
    ones += 1
    assert fast(x, state)[3].tolist() == [1, 1, 1]


def test_tensors_are_lent_without_a_copy_and_stay_resizable():
    x = normal(4, 6).T[1:]
    array = lent(x)
    assert (array.ctypes.data, array.strides) == (x.data_ptr(), (4, 24))
    buffer = torch.ones(5)
    compiled(torch.exp)(buffer)
    assert buffer.resize_(500).shape == (500,)
    assert lent(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


def test_checkpointing_hooks_and_no_grad_keep_their_meaning():
    def layered(x):
        with torch.no_grad():
            scale = x.exp()
        inner = torch.utils.checkpoint.checkpoint(
            lambda y: F.dropout(y.sin()).cos(), x, use_reentrant=False
        )
        return inner * scale * x.detach().tanh() + F.relu6(x * 0) + F.relu(x * 0)

    for backward in ("torch", "own"):
        agree(layered, normal(40), backward=backward)


def test_autocast_runs_what_it_narrows_in_pytorch():
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8))
    with torch.autocast("cpu"):
        assert "gelu" in agree(model, normal(3, 8), tolerance=2e-2).in_torch


def softened(x, rate, steps):
    for _ in range(steps):
        x[1:] += rate * np.tanh(x[:-1])
    return x[2:], np.sum(x**2)


def test_a_numpy_function_is_an_operator_with_a_backward_pass():
    operator = tuner.to_torch(softened)

    def model(x, rate):
        tail, energy = operator(x.sin(), rate, 3)
        return tail.cos() * energy

    fast = compiled(model)
    for size in (9, 14):
        assert not agree(
            model, normal(size), torch.tensor(0.3, requires_grad=True), fast=fast
        ).in_torch


def test_an_operator_whose_shape_depends_on_the_data_is_refused_in_a_graph():
    def positive(x):
        return x[x > 0] * 2

    operator = tuner.to_torch(positive)
    with pytest.raises(Exception, match=r"torch\.compiler\.disable"):
        compiled(lambda x: operator(x))(normal(9))
    apart = torch.compiler.disable(operator)
    agree(lambda x: apart(x.sin()).cos(), normal(9), fullgraph=False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trails": 3}, "no option 'trails'"),
        ({"trials": -1}, "whole number"),
        ({"backward": 1}, "own"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(Exception, match=words):
        compiled(torch.exp, **options)(torch.ones(3))


def test_without_a_compiler_it_warns_and_runs_in_pytorch(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CC", "no-such-compiler")
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    with pytest.warns(RuntimeWarning, match="runs in PyTorch: the C compiler"):
        assert agree(lambda x: x.sin() * 7, torch.ones(3), strict=False).share == 0
    with pytest.raises(toolchain.CompilerMissing):
        compiled(lambda x: x.sin() * 7)(torch.ones(3))


THREADS = """
import torch
torch.compile(lambda x: x.exp().softmax(1), backend="tuner")(torch.ones(200, 200))
from tuner.runtime.bridge import bridge
for count in (1, 5):
    torch.set_num_threads(count)
    print(bridge().library.omp_get_max_threads())
"""


def test_the_entry_point_needs_no_import_and_the_threads_are_pytorchs():
    done = subprocess.run(
        [sys.executable, "-c", THREADS], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["1", "5"]
