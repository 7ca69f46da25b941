import subprocess
import sys
import warnings

import pytest

from tests.search.kernels import blur, gram, grids, product, sharpen
from tuner import pipeline
from tuner.db import starter
from tuner.db.database import Database
from tuner.db.records import PlanEntry, TuningRecord
from tuner.embeddings import training
from tuner.measure.messages import Result
from tuner.pipeline import Choice
from tuner.runtime import host
from tuner.search.cases import cases_of
from tuner.search.choose import choose
from tuner.search.ledger import Ledger
from tuner.search.neighbours import Neighbourhood, load_encoder, weights_path
from tuner.search.stored import size_class
from tuner.search.transfer import Advice
from tuner.search.trials import Search
from tuner.search.tuning import tune
from tuner.transforms import recipe as recipes
from tuner.transforms.steps import Fuse, Vectorise
from tuner.transforms.templates import CAUTIOUS, TEMPLATES


def prepare(function, size=64):
    return pipeline.prepare(function, grids(size))


def case_of(function):
    (case,) = cases_of(prepare(function), host.machine())
    return case


def give_weights(db, seed=0):
    """Even an untrained network puts like graphs near each other."""
    graphs = [case_of(function).graph for function in (blur, product)]
    examples = [training.Example(graph, graph.key, {"a": 1.0, "b": 2.0}) for graph in graphs]
    encoder, _ = training.fit(examples, seed=seed, epochs=0)
    encoder.save(weights_path(db))
    return encoder


@pytest.fixture
def favourites(db):
    """Stores two kernels, each with a recipe that is fast on it and slow on the other."""
    cases = [case_of(blur), case_of(product)]
    distinct = {case.plain: () for case in cases}
    usable = []
    for template in TEMPLATES:
        candidates = [case.candidate(Choice(template)) for case in cases]
        if template != CAUTIOUS and distinct.keys().isdisjoint(candidates):
            distinct.update(dict.fromkeys(candidates))
            usable.append(template)
    with Database(db) as database:
        for case, (fast, slow) in zip(cases, (usable[:2], usable[1::-1]), strict=True):
            ledger = Ledger(database, [case], "safe")
            ledger.open(Result("ok", regions=(1.0,)), case.label, "user")
            times = [(fast, 0.1), (slow, 2.0)]
            ledger.record((case, recipe, Result("ok", regions=(s,))) for recipe, s in times)
    give_weights(db)
    return {blur: usable[0], product: usable[1]}


@pytest.mark.parametrize(("function", "kin"), [(sharpen, blur), (gram, product)])
def test_a_recipe_reaches_the_similar_kernel_only(db, favourites, function, kin):
    assert case_of(function).members[0].key != case_of(kin).members[0].key
    plan = choose(prepare(function), db)
    expected = case_of(function).candidate(Choice(favourites[kin])).recipe
    assert plan.origin == "predicted"
    assert plan.choices == (Choice(expected, case_of(kin).label),)


def test_the_first_trial_is_the_neighbours_recipe(db, favourites):
    tune(sharpen, grids(), db=db, trials=1)
    case = case_of(sharpen)
    with Database(db) as database:
        tried = {one.recipe for one in database.measurements([case.key])}
    expected = case.candidate(Choice(favourites[blur])).recipe
    assert tried == {recipes.digest(()), recipes.digest(expected)}


def test_starter_records_are_neighbours_too(db, favourites, tmp_path, monkeypatch):
    with Database(db) as database:
        starter.write(database.records(), starter.PATH)
    monkeypatch.setattr("tuner.embeddings.encoder.SHIPPED", weights_path(db))
    (choice,) = choose(prepare(sharpen), tmp_path / "absent.db").choices
    assert choice.neighbour == case_of(blur).label


def test_a_new_encoder_embeds_the_stored_cases_again(db, favourites):
    choose(prepare(sharpen), db)
    version = give_weights(db, seed=1).version
    assert choose(prepare(sharpen), db).choices[0].neighbour == case_of(blur).label
    with Database(db) as database:
        assert len(database.vectors(version).cases) == 2


def test_with_nothing_known_it_is_cautious_and_creates_no_database(db):
    prepared = prepare(blur)
    plan = choose(prepared, db)
    assert plan.choices == (Choice(case_of(blur).candidate(Choice(CAUTIOUS)).recipe),)
    assert plan.sizes == (prepared.size_bytes // 16, prepared.size_bytes * 16)
    assert not db.exists()


def test_an_unusable_database_warns_once(db):
    db.write_text("not a database\n" * 20)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plans = [choose(prepare(blur), db) for _ in range(2)]
    assert plans[0].choices[0].recipe
    assert [str(db) in str(warning.message) for warning in caught] == [True]


def store(db, size, winner="tuned", text=None):
    prepared = prepare(blur, size)
    entry = PlanEntry(prepared.subgraphs[0].key, text or recipes.to_json(CAUTIOUS), f"size {size}")
    with Database(db) as database:
        database.add(
            TuningRecord(
                program=prepared.key,
                size_class=size_class(prepared.size_bytes),
                machine=host.machine_key(),
                math="safe",
                target="cpu",
                size_bytes=prepared.size_bytes,
                function="blur",
                winner=winner,
                plan=(entry,),
                source="",
                original_seconds=1.0,
                tuned_seconds=1.0,
                trials=1,
            )
        )


def test_the_nearest_size_is_replayed(db):
    store(db, 20)
    store(db, 180)
    small, large = choose(prepare(blur, 55), db), choose(prepare(blur, 65), db)
    assert (small.origin, small.choices[0].neighbour) == ("stored", "size 20")
    assert (large.origin, large.choices[0].neighbour) == ("stored", "size 180")
    assert small.sizes[1] == large.sizes[0] == prepare(blur, 60).size_bytes + 1


def test_a_win_for_the_original_holds_only_near_its_size(db):
    store(db, 20, "original")
    near, far = choose(prepare(blur, 70), db), choose(prepare(blur, 90), db)
    assert (near.original_wins, far.original_wins) == (True, False)
    assert near.sizes[1] == far.sizes[0]


def test_a_malformed_stored_recipe_is_passed_over(db):
    store(db, 64, text='{"steps": "rubbish"}')
    assert choose(prepare(blur), db).origin == "predicted"


def test_choosing_loads_neither_torch_nor_optuna(db, favourites, pytestconfig):
    script = """
import sys
from tests.search.kernels import grids, sharpen
from tuner import pipeline
from tuner.search.choose import choose
print(choose(pipeline.prepare(sharpen, grids())).choices[0].neighbour is not None)
print([name for name in ("torch", "optuna") if name in sys.modules])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    assert printed.split() == [b"True", b"[]"]


def test_a_search_at_a_new_size_starts_from_the_nearest_tuned_size(db, monkeypatch):
    near, far = ((Vectorise("unit", count),) for count in (3, 1))
    store(db, 20, text=recipes.to_json(far))
    store(db, 180, text=recipes.to_json(near))
    resumed, resume = [], Search.resume
    monkeypatch.setattr(Search, "resume", lambda s, ones: resumed.extend(ones) or resume(s, ones))
    tune(blur, grids(100), db=db, trials=1)
    assert resumed[0][0].recipe == near


def test_another_machines_records_are_hints_that_are_measured_again(db, monkeypatch):
    case, found = case_of(blur), (Vectorise("unit", 3),)
    with monkeypatch.context() as patch, Database(db) as database:
        patch.setattr(host, "machine_key", lambda: "elsewhere")
        ledger = Ledger(database, [case], "safe")
        ledger.open(Result("ok", regions=(1e-9,)), "blur", "user")
        ledger.record([(case, found, Result("ok", regions=(1e-10,)))])
        store(db, 64)
    give_weights(db)
    plan = choose(prepare(blur), db)
    assert (plan.origin, plan.choices[0].recipe) == ("predicted", found)
    assert tune(blur, grids(), db=db, trials=1).tuned_seconds > 1e-8
    with Database(db) as database:
        here = database.measurements([case.key], machine=host.machine_key())
    assert {one.recipe for one in here} == {recipes.digest(()), recipes.digest(found)}


def test_a_real_search_advises_the_next_function(db):
    give_weights(db)
    assert choose(prepare(sharpen), db).choices[0].neighbour is None
    tune(blur, grids(), db=db, trials=3)
    with Database(db) as database:
        timed = database.measurements([case_of(blur).key], status="ok")
        advice = Advice(Neighbourhood(load_encoder(db), database), case_of(sharpen))
    (first,) = advice.ranked(1)
    # Among recipes that tie, or nearly, the forecast decides.
    fastest = {one.recipe for one in timed if one.seconds <= 1.1 * timed[0].seconds}
    assert recipes.digest(first.recipe) in fastest
    assert first.neighbour == case_of(blur).label


def test_a_recipe_from_a_case_with_nothing_to_fuse_is_applied_after_fusing(db):
    def two_passes(a, out):
        out[:] = 2.0 * a
        a[:] = out + a

    case, found = case_of(blur), (Vectorise("unit", 3),)
    with Database(db) as database:
        ledger = Ledger(database, [case], "safe")
        ledger.open(Result("ok", regions=(1.0,)), "blur", "user")
        ledger.record([(case, found, Result("ok", regions=(0.1,)))])
    give_weights(db)
    assert choose(prepare(two_passes), db).choices[0].recipe == (Fuse(), *found)
