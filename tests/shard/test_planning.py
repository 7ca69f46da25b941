"""The search against brute force and Megatron's plan, and what users do with a plan."""

import itertools
import json
import math

import pytest
import torch
from torch import nn

from tests.shard import zoo
from tuner import shard
from tuner.shard import folding, planning, tracing
from tuner.shard.costs import Problem, Setting
from tuner.shard.frontiers import candidate

MEGATRON = {f"*.{name}_proj": "column" for name in ("q", "k", "v", "gate", "up")}
MEGATRON |= {
    "*.o_proj": "row",
    "*.down_proj": "row",
    "*.embed_tokens": "vocabulary",
    "lm_head": "column",
}


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_DB", str(tmp_path / "plans.db"))


def network_of(model, inputs):
    graph = tracing.trace(model, model.forward, (), inputs)
    return folding.Network.of(graph, [""] * len(graph.ops))


def every_plan(network, setting):
    """The whole network as one block: no cuts, frontiers or integer program."""
    problem = Problem(network, folding._block(network, 0, len(network.ops)), setting)
    counts, terms = [len(options) for options in problem.options], problem.terms()
    assert 100 < math.prod(counts) < 300_000
    every = (candidate(problem, terms, one) for one in itertools.product(*map(range, counts)))
    return [(one.seconds, one.size) for one in every]


@pytest.mark.parametrize("mesh", [(1, 2), (2, 2)])
@pytest.mark.parametrize("link", [1e5, 1e9])
def test_cost_equals_brute_force(mesh, link):
    model = nn.Sequential(
        *(one for _ in range(4) for one in (nn.Linear(8, 8, bias=False), nn.ReLU()))
    )
    network = network_of(model, {"input": torch.ones(16, 8)})
    assert len(folding.blocks_of(network)) > 3
    hardware = shard.Hardware(1e6, 1e7, within=shard.Link(1e-5, link))
    plans = every_plan(network, Setting(mesh, hardware, {}))
    smallest, quickest = min(size for _, size in plans), min(plans)[1]
    for limit in {smallest + (quickest - smallest) * k // 4 for k in range(5)}:
        found = planning.search(network, mesh, limit, hardware)[0]
        assert found.size <= limit
        assert found.seconds == pytest.approx(
            min(t for t, size in plans if size <= limit), rel=1e-7
        )
    with pytest.raises(shard.ShardLimitError) as refusal:
        planning.search(network, mesh, smallest - 1, hardware)
    assert refusal.value.smallest == smallest


def test_folding_changes_no_cost_and_the_work_does_not_grow_with_depth(tmp_path):
    network = network_of(*zoo.made("llama", 4))
    limit = int(0.7 * planning.search(network, 2, None, shard.Hardware())[0].size)
    folded, unfolded = (
        planning.search(network, 2, limit, shard.Hardware(), folds=x)[0] for x in (True, False)
    )
    assert folded.seconds == pytest.approx(unfolded.seconds, rel=1e-7)
    few, many = (
        shard.plan(*zoo.made("llama", n), 2, db=tmp_path / f"{n}.db").effort for n in (4, 12)
    )
    assert many.blocks > few.blocks
    assert many.distinct_blocks == few.distinct_blocks == 3  # The first layer is like the rest.


def wide_llama():
    with torch.device("meta"):
        sizes = {"hidden_size": 2048, "intermediate_size": 8192, "vocab_size": 32000}
        model, _ = zoo.llama(4, num_attention_heads=16, **sizes)
    return model, {"input_ids": torch.zeros(1, 256, dtype=torch.long)}


def test_a_tight_limit_gives_megatrons_plan_or_a_cheaper_one():
    megatron = shard.plan(*wide_llama(), (1, 4), layouts=MEGATRON)
    found = shard.plan(*wide_llama(), (1, 4), megatron.memory)
    assert found.memory <= megatron.memory
    assert found.seconds <= megatron.seconds * (1 + 1e-9)
    assert found.layouts["model.layers.1.mlp.up_proj"] == "column"
    assert found.layouts["model.layers.1.mlp.down_proj"] == "row"
    styles = megatron.tp_plan()
    assert styles["model.layers.*.self_attn.q_proj"] == "colwise"
    assert styles["model.layers.*.mlp.down_proj"] == "rowwise"
    assert "model.layers.*.mlp.up_proj" in str(megatron)


def test_a_like_block_starts_from_a_stored_one(tmp_path):
    cold = shard.plan(*zoo.made("gated", 4, 32, 96), 2, db=tmp_path / "other.db")
    assert shard.plan(*zoo.made("gated", 4), 2).effort.seeded == 0
    warm = shard.plan(*zoo.made("gated", 4, 32, 96), 2)
    assert warm.effort.seeded > 0
    assert warm.effort.partial_plans <= cold.effort.partial_plans
    assert warm.seconds == pytest.approx(cold.seconds)


def test_json(tmp_path):
    plan, path = shard.plan(*zoo.made("gpt2"), (2, 2), hardware=zoo.SLOW), tmp_path / "plan.json"
    plan.save(path)
    assert shard.Plan.load(path) == plan
    for text in (
        plan.to_json()[:-9],
        "[]",
        json.dumps(json.loads(plan.to_json()) | {"version": 2}),
    ):
        path.write_text(text)
        with pytest.raises(shard.ShardError, match=r"plan\.json is no plan"):
            shard.Plan.load(path)


class Branching(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return y if y.sum() > 0 else -y


def test_bad_input_is_named(monkeypatch):
    x = torch.ones(4, 6)
    with pytest.raises(shard.ShardError, match="inner"):
        shard.plan(nn.Linear(6, 6), x, 2, layouts={"inner": "row"})
    model = nn.Sequential()
    model.add_module("head", Branching(6, 6))
    with pytest.raises(shard.ShardError, match="head"):
        shard.plan(model, x, 2)
    model.head = nn.Linear(6, 7)
    with pytest.raises(shard.ShardError, match="head"):
        shard.plan(model, x, (1, 4), layouts={"head": "column"})
    with pytest.raises(shard.ShardLimitError, match=r"head\.weight do not divide among 4"):
        shard.plan(model, x, 4, 10)
    with pytest.raises(shard.ShardError, match="batch of 4 does not divide among 3"):
        shard.plan(model, x, (3, 1))
    with pytest.raises(ValueError, match="devices"):
        shard.plan(model, x, 0)
    plan = shard.plan(model, x, 2)
    with pytest.raises(shard.ShardError, match="another model"):
        plan.apply(nn.Linear(6, 7))
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(shard.ShardError, match="torchrun --nproc-per-node 2"):
        plan.apply(model)
