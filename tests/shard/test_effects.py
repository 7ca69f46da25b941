"""What a replay of the traced operators would get wrong is refused, or traced anew."""

from dataclasses import make_dataclass

import pytest
import torch
import torch.distributed as dist
from torch import nn

from tuner import shard


class Around(nn.Linear):
    def __init__(self, work):
        super().__init__(4, 4)
        self.work, self.seen, self.heat = work, [], 1.0
        self.register_buffer("average", torch.zeros(4))

    def forward(self, x):
        y = super().forward(x)
        changed = self.work(self, y)
        return y if changed is None else changed


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda self, y: setattr(self, "extra", y.sum()), "stores a tensor in `extra`"),
        (lambda self, y: setattr(self, "average", y.detach().mean(0)), "in `average`"),
        (lambda self, y: self.seen.append(y), "in `seen`"),
        (torch.no_grad()(lambda self, y: y.clamp_(0, 1)), "`clamp_` under `no_grad`"),
        (lambda self, y: y.register_hook(torch.neg) if y.requires_grad else None, "a hook"),
        (lambda self, y: make_dataclass("Result", ["y"])(y), "returns a Result"),
    ],
)
def test_lost_effects_are_refused_and_leave_nothing(work, words, tmp_path):
    model = Around(work)
    with pytest.raises(shard.ShardError, match=words):
        shard.plan(model, torch.ones(2, 4), 2, db=tmp_path / "plans.db")
    assert not hasattr(model, "extra")
    assert model.seen == []
    assert model.average.tolist() == [0] * 4


def test_attributes_and_autocast_are_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model, x = Around(lambda self, y: y / self.heat), torch.ones(2, 4)
    expected = model(x)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        shard.plan(model, x, 1, db=tmp_path / "plans.db").apply(model)
        with torch.autocast("cpu"):
            assert model(x).dtype == torch.bfloat16
        torch.testing.assert_close(model(x), expected)
        model.heat = 2.0
        torch.testing.assert_close(model(x), expected / 2)
    finally:
        dist.destroy_process_group()
