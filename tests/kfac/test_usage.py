"""Ways to use a model in which the hooks could see too much, or too little."""

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

from tuner.kfac import KFAC


def attached(model, **options):
    return KFAC(model, torch.optim.SGD(model.parameters(), 0.01), **options)


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2))


def updates(kfac):
    return [one["updates"] for one in kfac.state_dict()["layers"].values()]


def gradients(model):
    return torch.cat([one.grad.flatten() for one in model.parameters()])


class Positions(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.words, self.places, self.head = nn.Embedding(9, 4), nn.Embedding(5, 4), nn.Linear(4, 9)
        self.join = join

    def forward(self, words):
        return self.head(self.join(self.words(words), self.places(torch.arange(5))).tanh())


def gpt2():
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    sizes = {"vocab_size": 9, "n_positions": 5, "n_embd": 8, "n_layer": 1, "n_head": 2}
    return transformers.GPT2Model(transformers.GPT2Config(**sizes, **drops))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Positions(torch.add),
        lambda: Positions(lambda x, y: x.transpose(0, 1).add(y[:, None]).transpose(0, 1)),
        lambda: Positions(lambda x, y: x * y.expand_as(x)),
        gpt2,
    ],
)
def test_positions_that_all_examples_share_do_not_make_the_split_matter(make):
    found = []
    for parts in (1, 2, 8):
        torch.manual_seed(0)
        kfac = attached(model := make().double())
        for words in torch.randint(9, (8, 5)).chunk(parts):
            result = model(words)
            (getattr(result, "last_hidden_state", result).sin().mean() / parts).backward()
        kfac.step()
        found.append(gradients(model))
    torch.testing.assert_close(found[1:], found[:1] * 2)


def test_gpt2s_layers_are_linear_ones():
    theirs, ours = transformers.pytorch_utils.Conv1D(3, 4), nn.Linear(4, 3)
    ours.load_state_dict({"weight": theirs.weight.T, "bias": theirs.bias})
    x = torch.randn(7, 4)
    for layer in (theirs, ours):
        kfac = attached(layer, damping=0.1)
        layer(x).sin().mean().backward()
        kfac.step()
    torch.testing.assert_close(theirs.weight.grad.T, ours.weight.grad)
    torch.testing.assert_close(theirs.bias.grad, ours.bias.grad)


def test_layers_that_take_turns_are_all_updated():
    kfac = attached(heads := nn.ModuleList(nn.Linear(3, 2) for _ in range(5)))
    for step in range(50):
        heads.zero_grad()
        heads[step % 5](torch.randn(8, 3)).sum().backward()
        kfac.step()
    assert updates(kfac) == [10] * 5


def thrown_away(model, x, kfac):
    with kfac.paused():
        model(x).sum().backward()


@pytest.mark.parametrize(
    "other",
    [
        thrown_away,
        lambda model, x, _: torch.autograd.grad(model(x).sum(), x),
        lambda model, x, _: torch.autograd.functional.jacobian(model, x, vectorize=True),
        lambda model, x, _: torch.func.vmap(torch.func.jacrev(model))(x),
    ],
)
def test_other_backward_passes_leave_no_trace(other):
    found = []
    for before in (other, lambda *_: None):
        kfac, x = attached(model := small()), torch.randn(9, 4, requires_grad=True)
        before(model, x, kfac)
        model.zero_grad()
        model(x).square().mean().backward()
        kfac.step()
        found.append(gradients(model))
    assert found[0].equal(found[1])


def test_a_layer_that_is_never_seen_is_named():
    kfac = attached(model := small())
    F.linear(model[0](torch.randn(3, 4)), model[2].weight).sum().backward()
    with pytest.warns(RuntimeWarning, match="^2 has a gradient, but K-FAC saw no call"):
        kfac.step()
    assert updates(kfac) == [1, 0]


def test_a_compiled_model_has_the_same_names():
    assert attached(torch.compile(small(), backend="eager")).layers == ["0", "2"]


def test_sparse_inputs():
    kfac = attached(model := small())
    model(torch.eye(4).to_sparse()).sum().backward()
    kfac.step()
    assert updates(kfac) == [1, 1]


def test_an_interrupt_within_attention_leaves_nothing_behind(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    kfac, x = attached(layer := nn.MultiheadAttention(4, 2)), torch.randn(5, 3, 4)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(F, "scaled_dot_product_attention", interrupt)
        layer(x, x, x, need_weights=False)
    nn.MultiheadAttention(8, 2)(*[torch.randn(2, 2, 8)] * 3)[0].sum().backward()
    layer(x, x, x)[0].sum().backward()
    assert {one.sums.rows for one in kfac._curvature.layers} == {15}
    assert not torch._C._len_torch_function_stack()
