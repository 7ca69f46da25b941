"""Training in one process: splits, scaling, resuming, and what goes wrong."""

import copy
import pickle

import pytest
import torch
from torch import nn

from tests.kfac.support import Training, batch
from tuner.kfac import KFAC, choosing
from tuner.shard import Link


def factors(training):
    return [x for one in training.kfac.state_dict()["layers"].values() for x in one["factors"]]


@pytest.mark.parametrize("damping", [0.01, "adaptive", lambda step: 0.1 / (1 + step)])
def test_micro_batches_change_nothing(damping):
    whole, split = (Training(damping=damping).run(range(7), parts=n).weights for n in (1, 3))
    torch.testing.assert_close(whole, split)
    assert not whole.allclose(Training(damping=0.5).run(range(7)).weights, 1e-4)


@pytest.mark.parametrize("damping", [0.1, "adaptive"])
def test_resuming_is_exact(tmp_path, damping):
    first = Training(damping=damping).run(range(7))
    first.save(tmp_path / "state")
    resumed = (
        Training(damping=damping, factor_interval=3).load(tmp_path / "state").run(range(7, 11))
    )
    assert resumed.weights.equal(first.run(range(7, 11)).weights)
    other = nn.Sequential(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="another model: the layer '0'"):
        KFAC(other, torch.optim.SGD(other.parameters())).load_state_dict(first.kfac.state_dict())


def test_the_clip_reads_the_optimisers_rate():
    for rate in (0.5, 5.0):
        training = Training(kl_clip=1e-4, damping=0.01)
        training.optimiser.param_groups[0]["lr"] = rate
        training.backward(0)
        own = [x for name, x in training.bare.named_parameters() if name not in training.kfac.plain]
        plain = [x.grad.clone() for x in own]
        free = Training(kl_clip=None, damping=0.01)
        free.backward(0)
        free.kfac.step()
        training.kfac.step()
        shrunk = (training.bare.head.bias.grad / free.bare.head.bias.grad)[0]
        length = sum((x.grad * y).sum() for x, y in zip(own, plain, strict=True)) * shrunk * rate**2
        assert length.item() == pytest.approx(1e-4)


@pytest.mark.parametrize("unscales", [False, True])
def test_a_grad_scaler_changes_nothing(unscales):
    scaler = torch.amp.GradScaler("cpu", 1024.0, growth_interval=2)
    scaled = Training(dtype=torch.float32, grad_scaler=scaler)
    for step in range(6):
        scaled.backward(step, scale=scaler.scale)
        if unscales:
            scaler.unscale_(scaled.optimiser)
        scaled.kfac.step()
        scaler.step(scaled.optimiser)
        scaler.update()
    torch.testing.assert_close(scaled.weights, Training(dtype=torch.float32).run(range(6)).weights)


def test_autocast_keeps_factors_in_single_precision():
    low, full = Training(dtype=torch.float32), Training(dtype=torch.float32).run(range(1))
    with torch.autocast("cpu", torch.bfloat16):
        low.run(range(1))
    for ours, theirs in zip(factors(low), factors(full), strict=True):
        assert ours.dtype == torch.float32
        assert (ours - theirs).norm() <= 0.2 * theirs.norm()


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
def test_a_bad_gradient_leaves_no_trace(bad):
    training = Training().run(range(4))
    training.backward(9, scale=lambda loss: loss * bad)
    training.kfac.step()
    assert training.run(range(4, 7)).weights.equal(Training().run(range(7)).weights)


def test_statistics_that_overflow_are_left_out():
    training = Training().run(range(2))
    before = factors(training)
    training.backward(2, scale=lambda loss: loss * 1e200)
    training.kfac.step()
    assert all(map(torch.equal, before, factors(training)))


@pytest.mark.parametrize(("steps", "kept"), [(0, "its diagonal"), (4, "the last good one")])
def test_a_failed_decomposition(monkeypatch, steps, kept):
    def fail(_):
        raise torch.linalg.LinAlgError

    training = Training().run(range(steps))
    before = training.kfac.state_dict()["layers"]["head"]["spectra"]
    monkeypatch.setattr(torch.linalg, "eigh", fail)
    with pytest.warns(RuntimeWarning, match=f"eigendecomposition of .* failed; .* {kept}"):
        training.run([steps])
    assert all(map(torch.equal, before, training.kfac.state_dict()["layers"]["head"]["spectra"]))
    assert training.weights.isfinite().all()


def test_copies_and_evaluation_leave_no_trace():
    training = Training()
    for other in (copy.deepcopy(training.model), pickle.loads(pickle.dumps(training.model))):
        other(batch(8)[0]).sum().backward()
    training.model(batch(9)[0])
    assert training.run(range(2)).weights.equal(Training().run(range(2)).weights)
    training.kfac.remove()
    assert not any(one._forward_hooks for one in training.model.modules())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"damping": 0}, "damping must be a positive number"),
        ({"kl_clip": -1}, "kl_clip"),
        ({"factor_decay": 1}, "factor_decay"),
        ({"factor_interval": 0.5}, "factor_interval"),
        ({"grad_worker_fraction": 0.5}, 'world of 1; use 1 or "auto"'),
        ({"memory_limit": "1 kB"}, r"smallest possible limit is \d+ bytes"),
        ({"skip": ["tail"]}, "'tail'"),
        ({"skip": "*"}, "trains no Linear"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        Training(**options)


def test_a_step_before_backward():
    with pytest.raises(RuntimeError, match="after backward"):
        Training().kfac.step()


def test_the_choice_follows_the_costs():
    layers = Training().kfac._curvature.layers
    every = choosing.fitting(layers, 4, None)

    def chosen(solving, latency, placements=every, step=1.0):
        decomposing = {x: 0.5 for one in layers for x in one.factors}
        costs = choosing.Costs(
            step, 0.5, decomposing, dict.fromkeys(layers, solving), Link(latency, 1e9)
        )
        return choosing.best(costs, placements, (None, None))

    assert chosen(1.0, 0.0).workers == 1
    assert chosen(0.0, 0.1).workers == 4
    assert chosen(0.0, 0.1, choosing.fitting(layers, 4, every[1].most_held)).workers == 2
    assert (
        chosen(0.0, 0.0).decomposition_interval > chosen(0.0, 0.0, step=10.0).decomposition_interval
    )
