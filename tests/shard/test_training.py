"""A model under a plan, on several ranks, against the same model in one process."""

import json

import pytest

from tests.shard.zoo import ZOO
from tests.torchrun import on_ranks


def check(found, is_tight, count):
    assert "error" not in found, found["error"]
    for what in ("outputs", "gradients", "weights", "another batch"):
        # Hugging Face's norms and losses round to single precision.
        assert found[what] < 1e-6, found
    assert found["counted"] == found["predicted"] != {}
    assert not is_tight or found["held"] < 1.25 / count


@pytest.mark.parametrize(
    "meshes",
    [[((1, 2), True), ((1, 2), False)], [((1, 4), True)], [((2, 2), True)]],
    ids=["two", "four", "two by two"],
)
def test_training_matches_one_process(meshes, tmp_path):
    cases = {f"{name} {mesh}": (name, *mesh) for name in ZOO for mesh in meshes}
    data, tensor = meshes[0][0]
    given = json.dumps(cases | {"dropout": ("dropout", (data, tensor))})
    ranks = on_ranks(data * tensor, "tests.shard.ranks", tmp_path, given)
    for found in ranks:
        assert found["hardware"] == ranks[0]["hardware"]
        assert (found["hardware"]["data"]["latency"] > 0) == (data > 1)
        for key, (_, _, is_tight) in cases.items():
            check(found[key], is_tight, tensor)
        assert found["dropout"]["between ranks"] == 0
        assert found["dropout"]["between calls"] > 0.01


def test_hugging_face_trains_alike_under_an_exported_plan(tmp_path):
    for model in on_ranks(2, "tests.shard.exported", tmp_path)[0].values():
        for found in model.values():
            assert found["error"] < 1e-4, model
            assert found["split"] == found["planned"]
        assert model["megatron"]["query"] == "colwise"
        assert model["whole attention"]["query"] == "replicate"
