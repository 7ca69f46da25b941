"""A colleague's database may hold anything. It can cost speed, and nothing else."""

import json
import random
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tuner
from tests.support import agree, normal
from tuner.db.database import Database
from tuner.db.merging import merge
from tuner.db.records import PlanEntry
from tuner.reports.accounts import Account, Kin, Part
from tuner.reports.listings import Listing
from tuner.search.tuning import tune
from tuner.transforms import recipe as recipes
from tuner.transforms.steps import STEPS
from tuner.transforms.templates import FOR_DEVICES, TEMPLATES

ROLES = ["outer", "inner", "next", "third", "unit", "free", "serial.0", "reduction.0"]
ODD = [True, 0, -1, 2, 1.0, 10**30, "", "inner\n", "parallel.\u0663", "*/ abort(); /*", [], {}]
VALUES = st.sampled_from(ODD + ROLES) | st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=7), inner, max_size=3)
    ),
    max_leaves=4,
)
ACCOUNT = Account(
    *("f", "f.py", 1.0, (Listing("f.py", 1, ("def f(): ...",), "meaning"),), "float64[3]"),
    parts=(Part("case", (("f.py", 1),), (Kin("other", "g:1", 0.1),), 1.0, 2.0, 3.0, True),),
)


@st.composite
def mangled(draw, texts):
    """One of the documents, with a value or a stretch of its text exchanged."""
    text = draw(st.sampled_from(texts))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(text)))
        return text[:start] + draw(st.text(max_size=3)) + text[start + draw(st.integers(0, 3)) :]
    holder = node = [json.loads(text)]
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], list | dict) and draw(st.integers(0, 7))):
            node[key] = draw(VALUES)
            return json.dumps(holder[0])
        node = node[key]


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(mangled([recipes.to_json(recipe) for recipe in (*TEMPLATES, *FOR_DEVICES)]))
def test_the_recipe_reader_refuses_all_that_it_would_not_write(text):
    try:
        recipe = recipes.from_json(text)
    except ValueError:
        return
    assert json.loads(recipes.to_json(recipe)) == json.loads(text)
    assert set(recipes.describe(recipe)) <= set("abcdefghijklmnopqrstuvwxyzBLAS0123456789 ,.;()-")


@pytest.mark.parametrize("text", ["[" * 10**5, '{"version":1,"steps":[' + "9" * 10**5 + "]}"])
def test_the_recipe_reader_refuses_monsters(text):
    with pytest.raises(ValueError):
        recipes.from_json(text)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(mangled([ACCOUNT.to_json()]))
def test_an_account_is_read_whole_or_not_at_all(text):
    account = Account.from_json(text)
    assert account is None or Account.from_json(account.to_json()) == account


def sweep(a, steps):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = 0.3 * (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j])
    return (a @ a.T).sum(axis=0)


def reckless(rng):
    """Well-formed, with any steps in any order."""
    kinds = rng.choices(STEPS, k=rng.choice([3, 8, 24]))
    options = ([rng.choice(k.choices.get(f.name, ROLES)) for f in fields(k)] for k in kinds)
    return recipes.to_json(tuple(k(*values) for k, values in zip(kinds, options, strict=True)))


def test_a_merged_tuning_runs_no_code_and_changes_no_result(tmp_path):
    def arguments():
        return normal(40, 37), 3

    tune(sweep, arguments(), db=tmp_path / "honest.db", trials=0)
    with Database(tmp_path / "honest.db") as honest:
        (tuning,), records = honest.tunings(), honest.records()
    mark = tmp_path / "ran"
    text = f'*/ __attribute__((constructor)) void x() {{ creat("{mark}", 0600); }} /*\n\'); --'
    rng = random.Random(0)
    for number in range(8):
        plans = (reckless(rng) if number else text for _ in tuning.plan)
        hostile = replace(
            tuning,
            winner="tuned",
            trials=1000 + number,
            plan=tuple(PlanEntry(one.subgraph, next(plans), text) for one in tuning.plan),
            **dict.fromkeys(["function", "source", "neighbour", "account"], text),
        )
        cases = (replace(case, label=text, family=text, graph=text) for case in records.cases)
        with Database(tmp_path / f"{number}.db") as theirs:
            theirs.add(*replace(records, cases=tuple(cases)), hostile)
        merge([tmp_path / f"{number}.db"])
        compiled = agree(sweep, arguments)
        assert ("tuning stored" in compiled.explain()) == bool(number)
        assert "creat" not in compiled.source
    np.testing.assert_allclose(tuner.jit(sweep, trials=2)(*arguments()), sweep(*arguments()))
    assert not mark.exists()
