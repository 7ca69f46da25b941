"""Hugging Face's names for what a plan does with each module's weights.

Its activations are whole, except between `colwise` modules and the `rowwise` ones that they feed,
where the model's own code runs on the parts. A plan that moves anything in between gets the styles
that gather and split again, which hold the same weights.
"""

from __future__ import annotations

from collections.abc import Iterator

from tuner.shard import groups
from tuner.shard.folding import Network
from tuner.shard.layouts import Split
from tuner.shard.schedules import Schedule

_APART = {
    ("linear", "column"): "colwise_gather_output",
    ("linear", "row"): "rowwise_split_input",
    ("embedding", "vocabulary"): "embedding_rowwise",
    ("embedding", "column"): "embedding_colwise",
}


def styles_of(network: Network, schedule: Schedule) -> dict[str, str | None]:
    """None where there is no name. Every module has one, since Hugging Face fills in its own."""
    return _Styles(network, schedule).found


class _Styles:
    """Operators are known by their positions in the network."""

    def __init__(self, network: Network, schedule: Schedule) -> None:
        self._network, self._steps = network, [schedule.steps[k] for k in network.ops]
        own = {k: self._apart(k) for k in range(len(self._steps)) if self._has_weights(k)}
        for k in own:
            if own[k] == "colwise_gather_output":
                own |= self._joined(k)
        self.found: dict[str, str | None] = {}
        for k, style in own.items():
            module = self._steps[k].rule.op.module
            self.found[module] = style if self.found.get(module, style) == style else None

    def _has_weights(self, k: int) -> bool:
        return self._network.weighted[k] or any(self._parameters(k))

    def _parameters(self, k: int) -> Iterator[bool]:
        values = self._network.graph.values
        return (values[value].origin == "parameter" for value in self._steps[k].rule.op.inputs)

    def _apart(self, k: int) -> str | None:
        """With whole activations on both sides."""
        step = self._steps[k]
        if not self._network.weighted[k]:
            return "replicate"
        name = groups.name_of(step.rule, step.along_tensor, self._network.graph.values)
        ways = [way for way, is_own in zip(step.routes, self._parameters(k), strict=True) if is_own]
        if any(Split in map(type, (move.source, move.target)) for way in ways for move in way):
            return None
        if name == "replicated":
            return "replicate"
        return _APART.get((step.rule.op.name, name)) if ways else None

    def _joined(self, first: int) -> dict[int, str]:
        """The styles of all that hand parts to each other, or none if anything else is needed."""
        members, waiting, found = {first}, [first], dict[int, str]()
        while waiting:
            k = waiting.pop()
            if (style := self._within(k)) is None or (others := self._partners(k)) is None:
                return {}
            found |= {k: style} if style else {}
            waiting += others - members
            members |= others
        return found

    def _within(self, k: int) -> str | None:
        step = self._steps[k]
        outer = max((x.outer for x in step.along_tensor if isinstance(x, Split)), default=0)
        if self._network.weighted[k]:
            return {
                ("colwise_gather_output", 1): "colwise",
                ("colwise_gather_output", 2): "packed_colwise",
                ("rowwise_split_input", 1): "rowwise",
            }.get((self._apart(k) or "", outer))
        if not outer or "partial" in step.along_tensor:
            return None
        return "replicated_with_grad_allreduce" * self._has_weights(k)

    def _partners(self, k: int) -> set[int] | None:
        """Those that it takes parts from or gives them to. None if it needs a move, too."""
        network, step, found = self._network, self._steps[k], set[int]()
        op, is_product = step.rule.op, network.weighted[k]
        for value, layout, way in zip(op.inputs, step.along_tensor, step.routes, strict=False):
            read = network.graph.values[value]
            if read.origin == "parameter":
                if isinstance(layout, Split) and not is_product:
                    return None
            elif isinstance(layout, Split):
                if way or value not in network.makers:
                    return None
                found.add(network.makers[value])
            elif read.has_gradient and not is_product:
                return None
        for value, layout in zip(op.outputs, step.along_tensor[len(op.inputs) :], strict=True):
            for reader in network.readers.get(value, ()) if isinstance(layout, Split) else ():
                other = self._steps[reader]
                if other.routes[other.rule.op.inputs.index(value)]:
                    return None
                found.add(reader)
        return found
