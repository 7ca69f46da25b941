import numpy as np

from tuner.embeddings.matching import match_roles


def towards(degrees):
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], np.float32)


def test_a_shared_role_wins_over_a_likelier_loop():
    ours = {"outer": towards(90), "unit": towards(0)}
    assert match_roles({"outer": towards(0)}, ours) == {"outer": "outer"}


def test_the_rest_are_paired_best_in_sum_and_not_greedily():
    theirs = {"a": towards(10), "b": towards(-40)}
    assert match_roles(theirs, {"x": towards(0), "y": towards(50)}) == {"a": "y", "b": "x"}


def test_roles_without_a_partner_are_left_out():
    theirs = {"a": towards(0), "b": towards(80)}
    assert match_roles(theirs, {"x": towards(90)}) == {"b": "x"}
    assert match_roles(theirs, {}) == match_roles({}, theirs) == {}
