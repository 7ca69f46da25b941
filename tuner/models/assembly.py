"""From a graph of ATen operators to one whose nodes are regions, and the calls that remain."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tuner.models import accounts, folding, graphs, grouping, operators, rewrites
from tuner.models.contests import Contest
from tuner.models.graphs import aten
from tuner.models.lowering import sort_of
from tuner.models.regions import Region
from tuner.models.reuse import reuse_of
from tuner.models.settings import Settings
from tuner.models.writing import Written, write


def assemble(
    module: GraphModule, settings: Settings, title: str, frozen: Collection[Node] = ()
) -> tuple[GraphModule, accounts.Closed]:
    """It edits the module. The result takes one list of the inputs, which it empties."""
    graph = module.graph
    rewrites.rewrite(graph, frozen, settings.options.math)
    grouping.recompute(graph)
    account = accounts.Account(title, graph)
    if folded := folding.foldable(graph, frozen):
        _fold(folded)
        account.folded.update(folded)
    groups = grouping.regions(graph, grouping.fusible(graph))
    heavy = (node for node in graph.nodes if sort_of(node) == "heavy" and not graphs.is_item(node))
    groups += [(node, *filter(graphs.is_item, node.users)) for node in heavy]
    outputs = {group: _needed(group) for group in groups}
    written = {group: write(group, outputs[group]) for group in groups}
    new, copies, done = Graph(), dict[Node, Node](), set[Node]()
    for unit in grouping.schedule(graph, groups, [one.inputs for one in written.values()]):
        if unit in written:
            call = _call(unit, written[unit], outputs[unit], done, settings)
            account.calls.append((call, unit))
            results = _invoke(new, call, [copies[node] for node in written[unit].inputs])
            for k, node in enumerate(outputs[unit]):
                copies[node] = new.call_function(operator.getitem, (results, k))
        elif all(given in copies for given in unit[0].all_input_nodes):
            copies[unit[0]] = _directly(new.node_copy(unit[0], copies.__getitem__))
        done.update(unit)
    _drop_unused_views(new)
    new.set_codegen(torch.fx.graph._BoxedCodeGen())
    return GraphModule(module, new), account.closed()


def _invoke(graph: Graph, call: Callable[..., Any], inputs: Sequence[Node]) -> Node:
    """A graph's code calls its targets by their names."""

    def run(*given: Any) -> Any:
        return call(*given)

    run.__name__ = run.__qualname__ = type(call).__name__.lower()
    return graph.call_function(run, tuple(inputs))


def _fold(nodes: Sequence[Node]) -> None:
    graph = nodes[0].graph
    inputs, outputs = graphs.borders(nodes)
    work = folding.Folded(graphs.cut_out(nodes, inputs, outputs))
    start = next(node for node in graph.nodes if node.op not in ("placeholder", "get_attr"))
    for node in inputs:
        if node.op == "get_attr":
            start.prepend(node)
    with graph.inserting_before(start):
        results = _invoke(graph, work, inputs)
        for k, node in enumerate(outputs):
            item = graph.call_function(operator.getitem, (results, k))
            item.meta["val"] = graphs.value(node)
            node.replace_all_uses_with(item)
    for node in reversed(nodes):
        graph.erase_node(node)


def _needed(group: grouping.Group) -> list[Node]:
    members = set(group)

    def is_needed(node: Node) -> bool:
        others = (user for user in node.users if user not in members)
        return any(sort_of(user) != "view" or is_needed(user) for user in others)

    return list(filter(is_needed, group))


def _call(
    group: grouping.Group,
    written: Written,
    outputs: Sequence[Node],
    done: Collection[Node],
    settings: Settings,
) -> Region | Contest:
    original = graphs.cut_out(written.nodes, written.inputs, outputs)
    if reuse := reuse_of(written.nodes, written.inputs, outputs, done):
        written = written.overwriting(reuse.given, reuse.result)
    region = Region(accounts.name_of(group), written.text, original, settings, reuse)
    return Contest(region, settings) if sort_of(group[0]) == "heavy" else region


def _directly(node: Node) -> Node:
    """A reshape is a view wherever one is possible, whatever strides a library's result has."""
    if graphs.packet(node) is aten._unsafe_view or node.target is aten.view.default:
        node.target = aten.reshape.default
    node.target = operators.DIRECT.get(node.target, node.target)
    return node


def _drop_unused_views(graph: Graph) -> None:
    for node in reversed(graph.nodes):
        if not node.users and node.op == "call_function" and graphs.is_alias(node):
            graph.erase_node(node)
