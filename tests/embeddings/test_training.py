from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.embeddings import nests
from tuner.embeddings import evaluation
from tuner.embeddings.encoder import MEMBERS, Encoder
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.training import Example, fit, train


def planted(random, threads_pay, tiles_pay, missing):
    """Times under which each switch is worth a factor of 3, with noise and missing entries."""
    seconds = {}
    for threads, tiles, variant in product((False, True), (False, True), range(3)):
        slowdown = 3.0 ** ((threads != threads_pay) + (tiles != tiles_pay))
        if random.random() >= missing:
            seconds[f"{threads} {tiles} {variant}"] = slowdown * random.lognormal(0, 0.1)
    return seconds


@pytest.fixture(scope="module")
def examples():
    """Threads pay for a maths function, and tiles for a transpose. The rest is distraction."""
    random = np.random.default_rng(0)
    made = []
    for points, transposed, function in product((1, 2, 4, 7), (False, True), ("exp", "negative")):
        for _ in range(5):
            size, dtype = int(2 ** random.uniform(5, 12)), random.choice(["float32", "float64"])
            graph = nests.graph_of(nests.stencil(size, points, transposed, function, str(dtype)))
            seconds = planted(random, function == "exp", transposed, 0.0 if points == 2 else 0.2)
            made.append(Example(graph, f"{points} {transposed} {function}", seconds))
    return made


def test_training_recovers_a_planted_rule_on_unseen_families(examples):
    held = [example for example in examples if example.family.startswith("2")]
    known = [example for example in examples if example not in held]
    trained, untrained = (
        evaluation.regrets(fit(known, epochs=epochs)[0], known, held, Outlines(), seed=0)
        for epochs in (40, 0)
    )
    share = evaluation.shares(trained["embedding"])[1]
    assert share > 0.85
    assert share > evaluation.shares(untrained["embedding"])[1] + 0.05
    assert share > evaluation.shares(trained["fixed set"])[1] + 0.3
    assert share > evaluation.shares(trained["random neighbours"])[1] + 0.3


def test_the_report_and_the_progress(examples, tmp_path):
    steps = []
    out = tmp_path / "new" / "weights.safetensors"
    report = train(examples, out, epochs=4, folds=2, progress=lambda *step: steps.append(step))
    assert steps == [(done, 12 * MEMBERS) for done in range(1, 12 * MEMBERS + 1)]
    assert (report.cases, report.families, report.recipes) == (80, 16, 12)
    assert report.missing == pytest.approx(0.15, abs=0.03)
    assert report.version == Encoder.load(out).version
    assert list(report.held_out) == list(evaluation.METHODS)
    for method, shares in report.held_out.items():
        assert 0 < shares[1] <= shares[3] <= shares[5] <= 1
        assert method in str(report)


def test_the_seed_alone_decides_the_weights(examples, tmp_path):
    first = train(examples, tmp_path / "first", epochs=3, folds=0)
    train(examples[::-1], tmp_path / "second", epochs=3, folds=2)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert train(examples, tmp_path / "other", epochs=3, folds=0, seed=1).version != first.version
    assert first.held_out == {}


def test_one_searchs_own_recipes_and_unusable_rows_are_left_out(examples, tmp_path):
    searched = replace(examples[0], seconds={**examples[0].seconds, "its own": 0.1})
    failed = replace(examples[1], seconds=dict.fromkeys(examples[1].seconds, float("nan")))
    report = train([searched, failed, *examples[2:]], tmp_path / "weights", epochs=2, folds=0)
    assert (report.cases, report.recipes) == (79, 12)
    assert np.isfinite(list(report.losses.values())).all()


@pytest.mark.parametrize("count", [0, 5])
def test_too_little_data_is_refused(examples, tmp_path, count):
    with pytest.raises(ValueError, match="two or more families"):
        train(examples[:count], tmp_path / "weights")


def test_every_family_is_held_out_once_and_whole(examples):
    splits = list(evaluation.splits(examples, 5, seed=0))
    assert sorted(id(e) for _, held in splits for e in held) == sorted(map(id, examples))
    for known, held in splits:
        assert not {e.family for e in known} & {e.family for e in held}


def test_a_recipe_that_failed_counts_as_the_slowest(examples):
    known = [replace(example, seconds={"a": 1.0, "b": 2.0}) for example in examples[:3]]
    held = [replace(examples[-1], seconds={"b": 2.0, "c": 1.0, "d": 4.0})]
    regrets = evaluation.regrets(fit(known, epochs=0)[0], known, held, Outlines(), seed=0)
    expected = {0: 0.25, 1: 0.25, 3: 0.5, 5: 0.5}
    assert evaluation.shares(regrets["embedding"]) == pytest.approx(expected)


def test_code_that_has_been_timed_costs_no_trial(examples):
    seconds = {evaluation.PLAIN: 3.0, "like plain": 3.0, "a": 2.0, "like a": 2.0, "b": 1.0}
    example = replace(examples[0], seconds=seconds)
    proposal = evaluation.Proposal("a", ("like plain", "a", "like a", "failed", "b"))
    assert proposal.tried(example, 0) == ["a"]
    assert proposal.tried(example, 2) == [evaluation.PLAIN, "a", "failed"]
    assert "b" in proposal.tried(example, 3)
