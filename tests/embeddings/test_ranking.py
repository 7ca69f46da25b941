import math

import numpy as np

from tuner.embeddings.outlines import Outlines
from tuner.embeddings.probes import outline
from tuner.embeddings.ranking import Neighbour, Ranking
from tuner.transforms.steps import Blocks, Fuse, Pack, Parallelise, TimeTile, Vectorise

RECIPES = {
    "lanes": (Fuse(), Vectorise("unit")),
    "threads": (Fuse(), Parallelise("free"), Vectorise("unit")),
    "tiled": (Fuse(), TimeTile(), Parallelise("free"), Vectorise("unit")),
    "blocked": (Blocks(), Pack(), Parallelise("free")),
}
OUTLINES = Outlines({name: outline(recipe) for name, recipe in RECIPES.items()})
NEST = frozenset({"parallelise.free", "vectorise.unit"})
TIME_LOOP = NEST | {"time_tile"}


def ranking(neighbours, steps=frozenset()):
    return Ranking([Neighbour(*one) for one in neighbours], steps, OUTLINES)


def rank(neighbours, count, steps=frozenset()):
    return ranking(neighbours, steps).best(count)


def cautious(neighbours):
    return ranking(neighbours).cautious()


def recipes(neighbours, count=9):
    return [recipe for recipe, _ in rank(neighbours, count)]


def test_one_neighbour_gives_its_recipes_fastest_first():
    assert rank([(0.2, {"a": 3.0, "b": 1.0, "c": 2.0})], 9) == [("b", 0), ("c", 0), ("a", 0)]


def test_nearness_counts_and_absolute_times_do_not():
    slow, quick = {"a": 100.0, "b": 200.0}, {"a": 0.002, "b": 0.001}
    assert rank([(0.1, slow), (0.4, quick)], 2) == [("a", 0), ("b", 1)]
    assert rank([(0.4, slow), (0.1, quick)], 2) == [("b", 1), ("a", 0)]


def test_later_recipes_cover_what_the_first_misses():
    most = {"a": 1.0, "like a": 1.02, "b": 3.0}
    few = {"a": 3.0, "like a": 3.0, "b": 1.0}
    assert rank([(0.1, most)] * 3 + [(0.1, few)], 2) == [("a", 0), ("b", 3)]


def test_a_close_neighbours_own_discovery_comes_first():
    shared = {"a": 1.0, "b": 2.0, "c": 3.0}
    neighbours = [(0.4, shared)] * 5 + [(0.0, shared | {"found": 0.5})]
    assert rank(neighbours, 1) == [("found", 5)]


def test_a_distant_neighbours_discovery_is_tried_but_not_trusted():
    shared = {"a": 1.0, "b": 2.0, "c": 3.0}
    neighbours = [(0.1, shared)] * 5 + [(0.25, shared | {"found": 0.5})]
    assert recipes(neighbours, 2) == ["a", "found"]
    assert cautious(neighbours) == ("a", 0)


def test_a_lone_measurement_does_not_make_a_winner():
    assert recipes([(0.0, {"b": 1.0}), (0.1, {"a": 1.0, "b": 2.0, "c": 3.0})], 1) == ["a"]


def test_caution_gives_up_a_little_to_avoid_a_disaster():
    neighbours = [(0.1, {"bold": 1.0, "safe": 1.3})] * 9 + [(0.1, {"bold": 8.0, "safe": 1.0})]
    assert recipes(neighbours, 1) == ["bold"]
    assert cautious(neighbours) == ("safe", 9)


def test_neighbours_without_usable_times_are_skipped():
    useless = [(0.0, {}), (0.0, {"a": math.nan, "b": 0.0, "c": math.inf})]
    assert (rank([], 3), rank(useless, 3), cautious(useless)) == ([], [], None)
    assert rank([*useless, (1.9, {"d": 1.0})], 3) == [("d", 2)]
    assert rank([(0.0, {"a": 1.0})], 0) == []


def test_recipes_that_come_to_the_same_here_are_one_candidate():
    neighbours = [(0.1, {"lanes": 3.0, "threads": 2.0, "tiled": 1.0}, TIME_LOOP)]
    assert len(rank(neighbours, 9, TIME_LOOP)) == 3
    assert len(rank(neighbours, 9, NEST)) == 2


def test_a_gain_from_a_step_that_does_not_apply_here_is_no_argument():
    neighbours = [(0.1, {"lanes": 2.0, "threads": 3.0, "tiled": 1.0}, TIME_LOOP)]
    assert rank(neighbours, 1, TIME_LOOP) == [("tiled", 0)]
    assert rank(neighbours, 1, NEST) == [("lanes", 0)]


def test_a_neighbour_says_little_about_a_step_that_did_not_apply_to_it():
    """On the nests, "tiled" is the same code as "threads", and their best."""
    nests = [(0.1, {"lanes": 1.1, "threads": 1.0, "tiled": 1.0}, NEST)] * 20
    time_loop = (0.1, {"lanes": 1.1, "threads": 1.0, "tiled": 2.5}, TIME_LOOP)
    assert [key for key, _ in rank([*nests, time_loop], 3, TIME_LOOP)][1] == "lanes"
    unaware = [(distance, seconds, TIME_LOOP) for distance, seconds, _ in nests]
    assert [key for key, _ in rank([*unaware, time_loop], 3, TIME_LOOP)][1] == "tiled"


def test_a_step_may_apply_once_an_earlier_one_has_reshaped_the_nest():
    assert OUTLINES.kept("blocked", frozenset()).steps == ()
    assert len(OUTLINES.kept("blocked", frozenset({"blocks"})).steps) == 3


def test_a_forecast_settles_a_close_call_unless_a_neighbour_is_all_but_the_same():
    def forecast(candidates):
        return np.array([{"a": 0.5, "b": 0.0, "new": np.nan}[key] for (key,) in candidates])

    def first(distance, **seconds):
        ranking = Ranking([Neighbour(distance, seconds)], forecast=forecast)
        return ranking.best(1)[0][0], ranking.cautious()[0]

    assert first(0.2, a=1.0, b=1.1, new=1.2) == ("b", "b")
    assert first(0.001, a=1.0, b=1.1, new=1.2) == first(0.2, a=1.0, b=9.0) == ("a", "a")
    assert first(0.2, a=1.0, b=1.1, new=0.6) == ("new", "new")
