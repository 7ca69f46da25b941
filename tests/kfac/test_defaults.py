"""Adaptive damping: its solve, and training with no option given."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.kfac import tasks
from tests.kfac.support import Training
from tuner.kfac import KFAC


def perceptron(*widths):
    layers = [(nn.Linear(*widths[k : k + 2]), nn.ReLU()) for k in range(len(widths) - 1)]
    return nn.Sequential(*[one for pair in layers for one in pair][:-1])


def losses(make, loss, uses_kfac, rate, steps, batch=64):
    torch.manual_seed(0)
    (x, y), model, found = tasks.digits()[0], make(), []
    every = model.parameters()
    optimiser = torch.optim.SGD(every, rate, 0.9) if uses_kfac else torch.optim.Adam(every, rate)
    kfac = KFAC(model, optimiser) if uses_kfac else None
    for _ in range(steps):
        rows = torch.randperm(len(x))[:batch]
        optimiser.zero_grad()
        (value := loss(model(x[rows]), x[rows], y[rows])).backward()
        if kfac:
            kfac.step()
        optimiser.step()
        found.append(value.item())
    return torch.tensor(found)


@pytest.mark.parametrize("widest", [8192, 4, 2])
def test_the_step_lies_along_a_dense_solve_with_the_damped_factors(widest):
    torch.manual_seed(0)
    layer, x = nn.Linear(5, 3, bias=False).double(), torch.randn(9, 5).double()
    kfac = KFAC(layer, torch.optim.SGD(layer.parameters()), widest_factor=widest)
    layer(x).backward(seed := torch.randn(9, 3).double())
    kfac.step()
    left, right = (
        (m if len(m) <= widest else m.diag().diag()) + share * m.diag().mean() * torch.eye(len(m))
        for m, share in ((9 * seed.T @ seed, 3.0), (x.T @ x / 9, 0.03))
    )
    expected = torch.linalg.solve(torch.kron(left, right), (seed.T @ x).flatten())
    actual = layer.weight.grad.flatten()
    torch.testing.assert_close(actual / actual.norm(), expected / expected.norm())


@pytest.mark.parametrize("scale", [1e-2, 1.0, 1e2, 1e4])
def test_an_autoencoder_gets_further_than_with_adam_whatever_the_losses_scale(scale):
    def loss(result, x, _):
        return scale * F.mse_loss(result, x)

    make = tasks.TASKS["autoencoder"].make
    ours, adams = (losses(make, loss, *x, 200)[-20:].mean() for x in ((True, 0.03), (False, 0.01)))
    assert ours < adams


def classifying(result, _, labels):
    return F.cross_entropy(result, labels)


def test_a_wide_network_with_a_small_batch_and_a_head_of_zeros():
    def make():
        model = perceptron(64, 200, 200, 10)
        nn.init.zeros_(model[-1].weight)
        return model

    found = losses(make, classifying, True, 0.015, 200, batch=32)
    assert found.max() < 2 * found[0]
    assert found[-20:].mean() < 0.1


def test_a_model_that_fits_stays_so():
    found = losses(tasks.TASKS["cnn"].make, classifying, True, 0.03, 500, batch=128)
    assert found[250:].max() < 0.01


@pytest.mark.parametrize(("side", "intervals"), [(200, (5, 5)), (700, (5, 15)), (9000, (5, 5))])
def test_wide_factors_are_decomposed_more_rarely(side, intervals):
    layer = nn.Linear(side, 1)
    kfac = KFAC(layer, torch.optim.SGD(layer.parameters()))
    assert (kfac.factor_interval, kfac.decomposition_interval) == intervals


@pytest.mark.parametrize(("before", "after"), [("adaptive", 0.1), (0.1, "adaptive")])
def test_a_state_serves_the_other_kind_of_damping(tmp_path, before, after):
    Training(damping=before).run(range(5)).save(tmp_path / "state")
    resumed = Training(damping=after).load(tmp_path / "state").run([5])
    fresh = Training(damping=after).run([0]).kfac.state_dict()["layers"]["head"]
    head = resumed.kfac.state_dict()["layers"]["head"]
    assert head["updates"] == 4
    assert [x.shape for x in head["spectra"]] == [x.shape for x in fresh["spectra"]]
