"""Whole networks follow eager PyTorch: outputs, gradients, buffers and the loss of training."""

import copy

import pytest
import torch

import tuner
from benchmarks.models import networks
from benchmarks.models.blocks import BLOCKS
from tests.models.support import agree, assert_close, compiled, observed


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_training_and_inference(name):
    torch.manual_seed(0)
    eager, inputs = networks.NETWORKS[name](True)
    model = copy.deepcopy(eager)
    fast = compiled(model)
    actual = observed(fast, inputs, list(model.parameters()))
    assert_close(actual, observed(eager, inputs, list(eager.parameters())), 1e-4)
    assert tuner.models.coverage().share >= 0.9

    def losses(function, parameters):
        torch.manual_seed(2)
        optimiser, target = torch.optim.SGD(parameters, 0.05, 0.5), torch.randn_like(actual[0][0])
        for _ in range(50):
            optimiser.zero_grad()
            loss = (function(*inputs) - target).square().mean()
            loss.backward()
            optimiser.step()
            yield loss.item()

    expected = list(losses(eager, eager.parameters()))
    assert list(losses(fast, model.parameters())) == pytest.approx(expected, rel=2e-3)
    assert expected[-1] < 0.98 * expected[0]
    assert_close(list(model.buffers()), list(eager.buffers()), 5e-3)
    model.eval()
    with torch.no_grad():
        assert agree(model, *inputs, fast=fast).share >= 0.9


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks(name):
    block, inputs = BLOCKS[name](True)
    assert agree(block, *inputs).in_torch.keys() <= {"bernoulli"}


def test_a_pretrained_encoder_at_changing_sizes():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        model, words = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    fast = compiled(model.eval(), dynamic=True)
    texts = ["Loops are tuned.", "A kindred nest lends its recipe to ours, and it runs.", "Yes"]
    for batch in (texts, texts[::2]):
        given = words(batch, padding=True, return_tensors="pt")
        with torch.no_grad():
            assert_close(fast(**given).last_hidden_state, model(**given).last_hidden_state)
    assert tuner.models.explain().count("operators are ours") == 1
    assert tuner.models.coverage().share >= 0.9
