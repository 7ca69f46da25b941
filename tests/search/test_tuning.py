import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import tuner
from tests.measure import sabotage
from tests.search.kernels import blur, grids, two_parts
from tuner import pipeline
from tuner.db.database import Database
from tuner.measure.harness import Harness
from tuner.measure.messages import Result
from tuner.runtime import host
from tuner.search import budget, ledger, trials
from tuner.search.blame import verdicts
from tuner.search.cases import cases_of
from tuner.search.choose import choose
from tuner.search.tuning import tune
from tuner.transforms import recipe as recipes
from tuner.transforms.templates import TEMPLATES


def measurements(db):
    with Database(db) as database:
        return database.measurements()


def test_the_winner_is_stored_and_gives_the_right_answer(db, capfd):
    a, out = grids()
    outcome = tune(blur, (a, out), db=db, trials=3)
    assert (outcome.winner, outcome.trials) == ("tuned", 3)
    assert not out.any()
    assert capfd.readouterr() == ("", "")
    with Database(db) as database:
        (tuning,) = database.tunings(function="blur")
    compiled = tuner.compile(blur, a, out, db=db, strict=True)
    assert "region_0" in tuning.source
    assert tuning.source in compiled.source
    compiled(a, out)
    blur(*(expected := grids()))
    np.testing.assert_allclose(out, expected[1])


def test_every_trial_runs_different_code(db, monkeypatch):
    sources, emit = [], pipeline.emit

    def noting(prepared, bodies, timers=False):
        source = emit(prepared, bodies, timers)
        sources.extend([source] * timers)
        return source

    monkeypatch.setattr(pipeline, "emit", noting)
    assert tune(blur, grids(), db=db, trials=12).trials == 12
    assert len(set(sources)) == len(sources) == len({m.recipe for m in measurements(db)}) == 13


def test_a_candidate_that_met_a_busy_spell_gets_a_second_look(db, monkeypatch):
    looks, real = Counter(), Harness.time

    def scripted(self, built, limits, regions):
        """The first trial is the fastest, but seems 30% slower when it is first timed."""
        result = real(self, built, limits, regions)
        if not regions:
            return result
        looks[built] += 1
        is_first = list(looks).index(built) == 1
        seconds = 0.001 if not is_first else 0.0013 if looks[built] == 1 else 0.0005
        return replace(result, seconds=seconds, regions=(seconds,))

    monkeypatch.setattr(Harness, "time", scripted)
    monkeypatch.setattr(trials, "compilers", lambda: 1)
    reports = []
    assert tune(blur, grids(), db=db, trials=4, progress=reports.append).trials == 4
    assert reports[-1].best_seconds == 0.0005


@pytest.mark.parametrize("status", sabotage.BY_STATUS)
def test_a_bad_candidate_is_blamed_on_its_subgraph_and_tuning_goes_on(db, monkeypatch, status):
    arguments = (*grids(), 2)
    cases = cases_of(pipeline.prepare(two_parts, arguments), host.machine())
    guilty, adapt, spoiled = cases[-1], recipes.adapt, []

    def spoiling(recipe, subgraph, machine):
        legal, body = adapt(recipe, subgraph, machine)
        if legal and subgraph.key == guilty.members[0].key and spoiled in ([], [legal]):
            spoiled[:] = [legal]
            body = sabotage.BY_STATUS[status](body)
        return legal, body

    monkeypatch.setattr(recipes, "adapt", spoiling)
    outcome = tune(two_parts, arguments, db=db, trials=2)
    assert (outcome.winner, outcome.trials, outcome.failures) == ("tuned", 2, {status: 1})
    stored = measurements(db)
    failed = [(one.case, one.recipe, one.status) for one in stored if one.status != "ok"]
    assert failed == [(guilty.key, recipes.digest(spoiled[0]), status)]
    assert Counter(one.case for one in stored)[cases[0].key] == 3
    with Database(db) as database:
        assert database.tunings()[0].plan[-1].recipe != recipes.to_json(spoiled[0])


def test_the_original_stays_when_it_wins(db, monkeypatch):
    monkeypatch.setattr(
        Harness, "time_original", lambda self, seconds=0: setattr(self, "original_seconds", 1e-9)
    )
    outcome = tune(blur, grids(), db=db, trials=1)
    assert (outcome.winner, outcome.speedup, outcome.neighbour) == ("original", 1, None)
    assert choose(pipeline.prepare(blur, grids()), db).original_wins


def test_code_that_is_wrong_without_any_recipe_never_replaces_the_original(db, monkeypatch):
    emit = pipeline.emit

    def miscompiling(prepared, bodies, timers=False):
        return emit(prepared, [sabotage.wrong(body) for body in bodies], timers)

    monkeypatch.setattr(pipeline, "emit", miscompiling)
    outcome = tune(blur, grids(), db=db, trials=1)
    assert outcome.tuned_seconds is None
    assert "disagrees with the original" in outcome.note
    assert choose(pipeline.prepare(blur, grids()), db).original_wins


def test_a_second_run_starts_from_the_first(db, monkeypatch):
    monkeypatch.setattr(ledger, "NOISY_SPREAD", np.inf)
    tune(blur, grids(), db=db, trials=3)
    first = {one.recipe for one in measurements(db)}
    tune(blur, grids(), db=db, trials=2)
    assert len({one.recipe for one in measurements(db)} - first) == 2
    with Database(db) as database:
        (tuning,) = database.tunings()
    assert tuning.trials == 5


def test_an_interrupted_run_keeps_its_measurements_and_the_next_uses_them(db):
    def interrupt(progress):
        if progress.trials == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(blur, grids(), db=db, trials=50, progress=interrupt)
    kept = measurements(db)
    assert len(kept) == 3
    assert tune(blur, grids(), db=db, trials=0).trials == 0
    retimed = {one.recipe for one in measurements(db) if one not in kept}
    assert retimed == {kept[0].recipe} - {recipes.digest(())}


def test_doubtful_measurements_are_not_the_last_word(db):
    (case,) = cases_of(pipeline.prepare(blur, grids()), host.machine())
    steady, noisy, late, crashed, wrong = [template for template in TEMPLATES if template][:5]
    results = {
        steady: Result("ok", regions=(1.0,)),
        noisy: Result("ok", regions=(3.0,), spread=2.0),
        late: Result("timeout"),
        crashed: Result("crashed"),
        wrong: Result("wrong"),
    }
    histories = []
    with Database(db) as database:
        # The second function runs the same case ten times as often.
        for plain_seconds in (2.0, 20.0, 20.0):
            book = ledger.Ledger(database, [case], "safe")
            book.open(Result("ok", regions=(plain_seconds,)), "blur", "user")
            histories.append(book.history(case))
            book.record((case, recipe, result) for recipe, result in results.items())
    assert histories[:2] == [[], [(steady, 10.0), ((), 20.0), (wrong, None)]]
    assert {recipe for recipe, seconds in histories[2] if not seconds} == {late, crashed, wrong}


def test_bisection_finds_the_guilty_and_clears_the_rest():
    def run(positions):
        return Result("crashed" if 5 in positions else "ok")

    found = {k: one.status for group, one in verdicts(range(8), run(range(8)), run) for k in group}
    assert found == {k: "crashed" if k == 5 else "ok" for k in range(8)}
    assert not list(verdicts(range(8), run(range(8)), lambda _: None))


def test_only_the_default_budget_stops_for_lack_of_progress(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    default, timed, counted = (budget.Budget(*x) for x in [(None, None), (None, 30), (41, None)])
    for _ in range(40):
        for one in (default, timed, counted):
            one.count(1.0)
    assert [one.allows(2) for one in (default, timed, counted)] == [0, 2, 1]
    monkeypatch.setattr(time, "monotonic", lambda: 30.0)
    assert [one.allows(2) for one in (timed, counted)] == [0, 1]
