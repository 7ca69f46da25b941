"""Transfer with the weights and records that ship, on the machine that they were measured on."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.search.kernels import blur, grids, sharpen
from tuner import pipeline
from tuner.db import starter
from tuner.db.database import Database
from tuner.embeddings.encoder import Encoder
from tuner.embeddings.graph import Graph
from tuner.measure.messages import Result
from tuner.pipeline import Choice
from tuner.runtime import host
from tuner.search.cases import cases_of
from tuner.search.indexing import index_of_starter
from tuner.search.ledger import Ledger
from tuner.search.neighbours import Neighbourhood
from tuner.search.transfer import Advice
from tuner.transforms.machine import Machine
from tuner.transforms.steps import Parallelise, UnrollJam, Vectorise
from tuner.transforms.templates import TEMPLATES


@pytest.fixture(scope="module")
def records():
    return starter.read()


@pytest.fixture(autouse=True)
def _their_machine(records, monkeypatch):
    (machine,) = records.machines
    monkeypatch.setattr(host, "machine", lambda: Machine(**json.loads(machine.description)))
    monkeypatch.setattr(host, "machine_key", lambda: machine.key)


def heaviest(function, *args):
    cases = cases_of(pipeline.prepare(function, args), host.machine())
    return max(cases, key=lambda case: case.graph.work)


def test_the_shipped_vectors_are_the_shipped_encoders(records):
    encoder = Encoder.load()
    table = starter.Starter().vectors(encoder.version)
    assert sorted(table.cases) == sorted(case.key for case in records.cases)
    for case in records.cases[::40]:
        vector = encoder.embed(Graph.from_json(case.graph)).vector
        np.testing.assert_allclose(table.vectors[table.cases.index(case.key)], vector, atol=1e-3)


def test_what_a_users_search_found_is_among_the_first_trials_of_a_like_kernel():
    """A search leaves a few recipes, with only their legal steps, among the dense records."""
    tuned, new = heaviest(blur, *grids(700)), heaviest(sharpen, *grids(700))
    found = (Parallelise("free"), UnrollJam("next", 3), Vectorise("unit", 3))
    times = {tuned.legal(template): 0.5 for template in TEMPLATES[:9]} | {found: 0.25}

    def first_trials(database):
        advice = Advice(Neighbourhood(Encoder.load(), database), new)
        return list(advice.ranked(3))

    with Database() as database:
        assert found not in [choice.recipe for choice in first_trials(database)]
        ledger = Ledger(database, [tuned], "safe")
        ledger.open(Result("ok", regions=(1.0,)), "blur", "user")
        ledger.record((tuned, recipe, Result("ok", regions=(s,))) for recipe, s in times.items())
        assert Choice(found, tuned.label) in first_trials(database)


def sparse_product(first, column, entry, vector, out):
    for row in range(len(out)):
        for k in range(first[row], first[row + 1]):
            out[row] += entry[k] * vector[column[k]]


def schedules_for(lengths):
    """That of an untuned call, then those of the first four trials, from the neighbours alone."""
    rows, random = len(lengths), np.random.default_rng(0)
    first = np.concatenate([[0], np.cumsum(lengths)])
    column = random.integers(rows, size=first[-1], dtype=np.int32)
    data = random.random(first[-1]), random.random(rows), np.zeros(rows)
    case = heaviest(sparse_product, first, column, *data)
    advice = Advice(Neighbourhood(Encoder.load(), None), case)
    choices = advice.cautious(), *advice.ranked(4)
    steps = (step for choice in choices for step in case.legal(choice.recipe))
    return [step.schedule for step in steps if isinstance(step, Parallelise)]


def test_the_lengths_of_its_rows_decide_a_sparse_products_schedule():
    even = schedules_for(np.full(50_000, 30))
    skewed = schedules_for(np.where(np.arange(50_000) < 10_000, 142, 2))
    # `balanced` is static too: on even rows it gives the same shares, and measures the same.
    assert set(even) == {"static", "balanced"}
    assert "static" not in skewed and "dynamic" in skewed


def test_no_held_out_function_is_a_family_of_the_starter_records(records):
    root = Path(__file__).parents[2]
    held_out = [*root.glob("tests/programs/*.py"), *root.glob("benchmarks/kernels/*.py")]
    assert len(held_out) >= 60
    assert not {path.stem for path in held_out} & {case.family for case in records.cases}


def test_another_encoders_vectors_of_the_starter_records_are_made_once(records):
    encoder, few = Encoder.load(), records.cases[:5]
    query = encoder.embed(Graph.from_json(few[3].graph)).vector
    for cases in (lambda: few, pytest.fail):
        index = index_of_starter(cases, Path(__file__), encoder)
        assert index.nearest(query, 1)[0][0] == few[3].key
