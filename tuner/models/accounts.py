"""What became of the operators of the models that this process has compiled."""

from __future__ import annotations

import logging
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from tuner.models import graphs
from tuner.models.contests import Contest
from tuner.models.lowering import is_library, sort_of
from tuner.models.regions import Region

_MOST_NAMES = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Coverage:
    """Operators by name, as they were before any was taken apart. Views are not counted.

    `ours` are compiled or folded, and `in_torch` run in PyTorch. `library` are the products,
    convolutions and attentions, whoever runs them.
    """

    ours: Counter[str] = field(default_factory=Counter)
    in_torch: Counter[str] = field(default_factory=Counter)
    library: Counter[str] = field(default_factory=Counter)

    @property
    def share(self) -> float:
        """Of the operators other than `library`, the part that is ours."""
        total = self.ours.total() + self.in_torch.total()
        return self.ours.total() / total if total else 1.0


@dataclass(frozen=True, slots=True)
class Closed:
    """An account that holds no graph. Each call has the operators that it stands for."""

    title: str
    fixed: Coverage
    calls: tuple[tuple[Region | Contest, Counter[str]], ...]

    def coverage(self) -> Coverage:
        found = Coverage(self.fixed.ours.copy(), self.fixed.in_torch.copy(), self.fixed.library)
        for call, names in self.calls:
            if isinstance(call, Region):
                (found.in_torch if call.refusal else found.ours).update(names)
        return found

    def lines(self) -> Iterator[str]:
        found = self.coverage()
        total = found.ours.total() + found.in_torch.total()
        counts = f"{found.ours.total()} of {total}"
        yield f"{self.title}: {counts} operators are ours ({found.share:.0%})."
        if found.in_torch:
            yield f"  in PyTorch: {_listed(found.in_torch)}"
        if found.library:
            won = sum(isinstance(call, Contest) and call.is_ours for call, _ in self.calls)
            yield f"  products and the like: {_listed(found.library)}; our code runs {won} of them"
        ran = [call for call, _ in self.calls if isinstance(call, Region) or call.is_ours]
        regions = [call if isinstance(call, Region) else call.ours for call in ran]
        uses = Counter(region.text for region in regions)
        for region in {region.text: region for region in regions}.values():
            times = f" ({uses[region.text]} times)" * (uses[region.text] > 1)
            yield textwrap.indent(f"{region.name}{times}: {region.explain()}", "  ")


class Account:
    """Of one graph, while it is being assembled."""

    def __init__(self, title: str, graph: Graph) -> None:
        self._title, self._nodes = title, list(filter(_works, graph.nodes))
        self.folded: set[Node] = set()
        self.calls: list[tuple[Region | Contest, Sequence[Node]]] = []

    def closed(self) -> Closed:
        """An operator that is ours only in part counts on both sides."""
        seen, working = set[object](), set(self._nodes)

        def counted(nodes: Iterable[Node]) -> Counter[str]:
            found = {_source(node): _name(node) for node in nodes if node in working}
            names = Counter(name for source, name in found.items() if source not in seen)
            seen.update(found)
            return names

        compiled = {node for _, nodes in self.calls for node in nodes} | self.folded
        rest = [node for node in self._nodes if node not in compiled and not is_library(node)]
        own = [node for node in rest if getattr(node.target, "namespace", "") == "tuner"]
        left = Counter(_own_name(node) for node in rest if node not in own)
        library = Counter(_own_name(node) for node in self._nodes if is_library(node))
        fixed = Coverage(counted([*self.folded, *own]), left, library)
        calls = ((call, counted(n if isinstance(call, Region) else ())) for call, n in self.calls)
        return Closed(self._title, fixed, tuple(calls))


def _works(node: Node) -> bool:
    is_call = node.op == "call_function" and not graphs.is_item(node)
    is_idle = (
        graphs.is_alias(node)
        or graphs.packet(node) in graphs.ALLOCATIONS
        or sort_of(node) == "view"
    )
    return is_call and not is_idle and bool(graphs.tensors(graphs.value(node)))


def _source(node: Node) -> object:
    """The same for the parts of one operator."""
    if "original_aten" not in node.meta:
        return node
    origins = [origin.name for origin in node.meta.get("from_node", ())]
    return _name(node), node.meta.get("seq_nr"), *origins


def _own_name(node: Node) -> str:
    return str(getattr(graphs.packet(node) or node.target, "__name__", node.target))


def _name(node: Node) -> str:
    original = getattr(node.meta.get("original_aten"), "overloadpacket", None)
    return str(original.__name__) if original else _own_name(node)


def name_of(nodes: Sequence[Node]) -> str:
    names = list(dict.fromkeys(_name(n).strip("_") for n in nodes if not graphs.is_item(n)))
    return "+".join(names[:_MOST_NAMES]) + "+..." * (len(names) > _MOST_NAMES)


def _listed(names: Counter[str]) -> str:
    return ", ".join(name + f" ({count})" * (count > 1) for name, count in names.most_common())


_recorded: list[Closed] = []


def record(account: Closed) -> None:
    _recorded.append(account)
    _log.info("%s", next(account.lines()))


def coverage() -> Coverage:
    """Which operators are ours, over all graphs since the start or the last `reset`."""
    total = Coverage()
    for found in (account.coverage() for account in _recorded):
        total.ours.update(found.ours)
        total.in_torch.update(found.in_torch)
        total.library.update(found.library)
    return total


def explain() -> str:
    """For each of those graphs: what runs in PyTorch, and each region with its recipes."""
    lines = [line for account in _recorded for line in account.lines()]
    return "\n".join(lines) or "No model has been compiled yet."


def reset() -> None:
    """Forgets the graphs so far. They go on working."""
    _recorded.clear()
