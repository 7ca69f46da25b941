import json
from dataclasses import replace

import pytest

from tests.embeddings import nests
from tests.embeddings.nests import graph_of
from tuner.embeddings import features
from tuner.embeddings.graph import EDGES, Graph


def column(graph, name):
    return [row[features.LOOP.index(name)] for row in graph.loops]


def edges(graph, kind):
    return {(source, target) for number, source, target in graph.edges if EDGES[number] == kind}


def test_the_graph_of_a_product():
    graph = graph_of(nests.matmul(200))
    i, k, j, update, b, a, c = range(7)
    assert edges(graph, "nests") == {(i, k), (k, j), (j, update)}
    assert edges(graph, "reads") == {(update, a), (update, b)}
    assert edges(graph, "accumulates") == {(update, c)}
    assert edges(graph, "unit") == {(k, a), (j, b), (j, c)}
    assert edges(graph, "zero") == {(i, b), (k, c), (j, a)}
    assert edges(graph, "reduces") == {(k, c)}
    assert column(graph, "parallel") == [1, 0, 1]
    assert {node for _, node in graph.roles} == {i, k, j}
    assert graph.work == 5 * 200**3


def test_a_recurrence_is_carried():
    x = nests.array("x", nests.n)
    store = nests.Store(x, (nests.i,), nests.at(x, nests.build.sub(nests.i, 1)))
    graph = graph_of((nests.subgraph("shift", nests.loop(nests.i, 1, nests.n, store)), {"n": 99}))
    assert edges(graph, "carries") == {(0, 2)}


def test_a_tiny_loop_is_not_the_innermost():
    x = nests.array("x", nests.n, 3)
    store = nests.Store(x, (nests.i, nests.j), nests.at(x, nests.i, nests.j), "add")
    nest = nests.loop(nests.i, 0, nests.n, nests.loop(nests.j, 0, 3, store))
    assert column(graph_of((nests.subgraph("xyz", nest), {"n": 99})), "innermost") == [1, 0]


def test_footprints_are_relative_to_the_machine():
    roomy = replace(nests.MACHINE, l2=64 << 20)
    case = nests.matmul(500)
    assert column(graph_of(case), "over_l2")[0] > 0 > column(graph_of(case, roomy), "over_l2")[0]
    assert graph_of(case).key == graph_of(case, roomy).key


def test_even_and_skewed_rows_are_different_cases():
    even, skewed = (graph_of(nests.csr(rows)) for rows in (nests.even_rows(), nests.skewed_rows()))
    assert even.edges == skewed.edges
    assert column(even, "imbalance")[0] == 0 and column(skewed, "imbalance")[0] > 0.8
    assert column(even, "variation")[1] == 0 and column(skewed, "variation")[1] > 3
    banded = graph_of(nests.csr(nests.even_rows(), band=16))
    assert len({even.key, skewed.key, banded.key}) == 3


def test_the_key_ignores_small_changes_of_size():
    near, same, larger = (graph_of(nests.matmul(size)).key for size in (500, 520, 1000))
    assert near == same != larger


def test_encoding_is_repeatable_and_survives_json():
    graph = graph_of(nests.csr(nests.skewed_rows()))
    assert graph == graph_of(nests.csr(nests.skewed_rows())) == Graph.from_json(graph.to_json())
    assert len(graph.to_json()) < 2000


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 0}, "version 0"),
        ({"summary": [1, 2]}, "2 features"),
        ({"summary": [float("nan")] * len(features.SUMMARY)}, "not a number"),
        ({"work": "much"}, "not a number"),
        ({"edges": [[0, 0, 99]]}, "not a position"),
        ({"roles": [["outer", -1]]}, "not a position"),
        ({"key": 3}, "not a name"),
        ({"loops": None}, "cannot read"),
    ],
)
def test_a_damaged_graph_is_refused(change, complaint):
    content = json.loads(graph_of(nests.matmul(10)).to_json())
    with pytest.raises(ValueError, match=complaint):
        Graph.from_json(json.dumps(content | change))


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", '{"version":1'])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="cannot read a stored graph"):
        Graph.from_json(text)
