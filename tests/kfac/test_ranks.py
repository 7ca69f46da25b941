"""Four gloo ranks against one process on the joined batch."""

import torch

from tests.kfac.support import Training
from tests.torchrun import on_ranks

FRACTIONS = ("0.25", "0.5", "1.0")


def test_every_regime_gives_one_processs_weights(tmp_path):
    alone = Training().run(range(7))
    alone.save(tmp_path / "alone.state")
    early, late = alone.weights, alone.run(range(7, 10)).weights
    ranks = on_ranks(4, "tests.kfac.ranks", tmp_path, "alone.state")
    for found in ranks:
        for key in (*FRACTIONS, "auto", "moved"):
            torch.testing.assert_close(early.new_tensor(found[key]["weights"]), early)
        for key in FRACTIONS:
            torch.testing.assert_close(late.new_tensor(found[key]["resumed"]), late)
            assert found[key]["measured"] == found[key]["predicted"]
        assert found["auto"]["fractions"] in ([0.25, 0.25], [0.5, 0.5])
        assert found["auto"]["spare"] >= 0
        assert '1/4, 2/4, 1 or "auto"' in found["refusal"]
    for key in FRACTIONS:
        resumed = Training().load(tmp_path / f"{key} 3.state").run(range(7, 10))
        torch.testing.assert_close(resumed.weights, late)
        print(
            key,
            "bytes held, and sent for factors, decompositions, gradients:",
            [one[key]["measured"] for one in ranks],
        )
    held, _, _, sent = zip(
        *(
            map(max, zip(*(one[key]["measured"] for one in ranks), strict=True))
            for key in FRACTIONS
        ),
        strict=True,
    )
    assert held[0] < held[1] < held[2]
    assert sent[0] > sent[1] > sent[2] == 0


def test_a_subgroup_gives_one_processs_weights(tmp_path):
    alone = Training().run(range(7)).weights
    for weights in on_ranks(5, "tests.kfac.ranks", tmp_path)[:4]:
        torch.testing.assert_close(alone.new_tensor(weights), alone)
