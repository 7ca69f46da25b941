import math

from tuner.embeddings.ranking import cautious, rank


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
