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
from tuner.models.settings import Settings
from tuner.models.writing import write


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
    calls = {group: _call(group, settings, account) for group in groups}
    new, copies = Graph(), dict[Node, Node]()
    for unit in grouping.schedule(graph, groups, [inputs for _, inputs, _ in calls.values()]):
        if unit in calls:
            call, inputs, outputs = calls[unit]
            results = _invoke(new, call, [copies[node] for node in inputs])
            for k, node in enumerate(outputs):
                copies[node] = new.call_function(operator.getitem, (results, k))
        elif all(given in copies for given in unit[0].all_input_nodes):
            copies[unit[0]] = _directly(new.node_copy(unit[0], copies.__getitem__))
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


def _call(
    group: grouping.Group, settings: Settings, account: accounts.Account
) -> tuple[Callable[..., Any], Sequence[Node], list[Node]]:
    members = set(group)

    def is_needed(node: Node) -> bool:
        others = (user for user in node.users if user not in members)
        return any(sort_of(user) != "view" or is_needed(user) for user in others)

    outputs = list(filter(is_needed, group))
    written = write(group, outputs)
    original = graphs.cut_out(written.nodes, written.inputs, outputs)
    region = Region(accounts.name_of(group), written.text, original, settings)
    call = Contest(region, settings) if sort_of(group[0]) == "heavy" else region
    account.calls.append((call, group))
    return call, written.inputs, outputs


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
