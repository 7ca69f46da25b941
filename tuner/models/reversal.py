"""Runs of fusible operators, differentiated whole by our own reverse mode.

Such a run saves only its inputs: its backward pass recomputes the rest, in the same loops. It takes
the place of PyTorch's backward graph where it measures faster.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._guards import compile_context, tracing
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from tuner.gradients.calls import Compiled
from tuner.models import accounts, decompositions, differentiation, graphs, grouping, operators
from tuner.models.assembly import assemble
from tuner.models.decisions import Decision, any_made
from tuner.models.exchange import lent
from tuner.models.lowering import sort_of
from tuner.models.regions import Region, search
from tuner.models.settings import Settings
from tuner.models.writing import function_of, write
from tuner.runtime.options import Derivative
from tuner.transforms.errors import Unsupported

_ALIKE = frozenset(
    """
    _log_softmax _softmax _to_copy _unsafe_view add clone cos div erf exp expand expm1 gelu
    leaky_relu log log1p masked_fill mean mish mul native_layer_norm neg permute reciprocal relu
    rsqrt rsub sigmoid silu sin softplus sqrt squeeze sub sum t tanh transpose unsqueeze view where
    pow.Tensor_Scalar scalar_tensor
    """.split()  # noqa: SIM905
)
"""Operators to which both give the same slopes, at their kinks too."""
_PRODUCTS = ("linear", "matmul", "mm", "bmm", "addmm", "baddbmm")
_WORTH_A_CONTEST = 1 << 15
"""Elements of inputs."""


def choose(module: GraphModule, settings: Settings) -> None:
    """Edits a graph of Dynamo's, before PyTorch differentiates it."""
    if settings.backward == "torch" or not any(map(_has_gradient, module.graph.nodes)):
        return
    if (
        settings.backward == "auto"
        and not settings.options.trials
        and not any_made("backward", settings.options)
    ):
        return
    with _outside_the_trace():
        for run in list(_runs(list(module.graph.nodes))):
            inputs = graphs.borders(run)[0]
            # A contest times the run alone, so it cannot see the loss of fusing with a neighbour.
            if settings.backward == "auto" and any(map(_may_fuse, (*inputs, *run[-1].users))):
                continue
            part = graphs.cut_out(run, inputs, run[-1:])
            examples = [_example(node) for node in inputs]
            fused = _Fused(part, examples, settings)
            if _wins(fused, part, examples, settings):
                _replace(run, inputs, operators.register(fused))
    module.recompile()


@contextlib.contextmanager
def _outside_the_trace() -> Iterator[None]:
    with tracing(None), compile_context(None), unset_fake_temporarily(), torch.random.fork_rng([]):
        yield


def _fake(node: Node) -> Any:
    return node.meta.get("example_value")


def _has_gradient(node: Node) -> bool:
    return isinstance(_fake(node), Tensor) and _fake(node).requires_grad


def _is_simple(node: Node) -> bool:
    fake = _fake(node)
    if not isinstance(fake, torch._subclasses.FakeTensor) or not graphs.is_plain(fake):
        return False
    return fake.is_cpu and all(type(n) is int and n for n in (*fake.shape, *fake.stride()))


def _example(node: Node, filled: bool = True) -> Tensor:
    """Positive, so that roots and logarithms take their usual time."""
    fake = _fake(node)
    tensor = torch.empty_strided(fake.shape, fake.stride(), dtype=fake.dtype)
    if filled:
        tensor.copy_(
            torch.rand(fake.shape) + 0.5
            if fake.is_floating_point()
            else torch.rand(fake.shape) < 0.5
        )
    return tensor.requires_grad_(fake.requires_grad and filled)


def _traced(part: GraphModule, examples: Sequence[Tensor], table: Any = None) -> GraphModule:
    with torch.no_grad(), torch.fx.traceback.preserve_node_meta():
        return make_fx(part, table, "fake")(*(one.detach() for one in examples))


def _is_candidate(node: Node) -> bool:
    """Whether it gives a new tensor, by operators that are all ours."""
    given = node.all_input_nodes
    is_call = node.op in ("call_function", "call_method")
    if not is_call or not _has_gradient(node) or not all(map(_is_simple, (node, *given))):
        return False
    if not (node.op == "call_method" or _is_builtin(node.target)):
        return False
    part = graphs.cut_out([node], given, [node])
    examples = [_example(one, filled=False) for one in given]
    try:
        whole = [n for n in _traced(part, examples).graph.nodes if graphs.packet(n)]
        if any(_ALIKE.isdisjoint((graphs.packet(n).__name__, n.target.__name__)) for n in whole):
            return False
        graph = _traced(part, examples, decompositions.table()).graph
    except (RuntimeError, TypeError):
        return False
    (result,) = graph.output_node().all_input_nodes
    is_ours = all(sort_of(one) for one in graph.nodes if one.op not in ("placeholder", "output"))
    is_same = graphs.value(result).dtype == _fake(node).dtype
    return is_ours and is_same and sort_of(result) != "view" and result.op != "placeholder"


def _may_fuse(node: Node) -> bool:
    name = getattr(node.target, "__name__", str(node.target))
    is_library = name in _PRODUCTS or name.startswith("conv") or "attention" in name
    return node.op not in ("placeholder", "get_attr", "output") and not is_library


def _is_builtin(function: object) -> bool:
    """Others may have a backward pass of their own."""
    return getattr(function, "__module__", None) in (
        *("_operator", "torch", "torch._C._nn", "torch.nn.functional"),
    )


def _runs(nodes: list[Node]) -> Iterator[list[Node]]:
    """Neighbours in the program, of which the rest of it sees only the last."""
    for is_candidate, group in itertools.groupby(nodes, _is_candidate):
        stretch = list(group) if is_candidate else []
        while stretch:
            run = [stretch.pop()]
            while stretch and stretch[-1].users and set(run).issuperset(stretch[-1].users):
                run.insert(0, stretch.pop())
            yield run[:]


class _Fused:
    """See `operators.Differentiable`."""

    def __init__(self, part: GraphModule, examples: Sequence[Tensor], settings: Settings) -> None:
        graph = _traced(part, examples, decompositions.table()).graph
        graphs.drop_unused(graph)
        ours, (result,) = grouping.fusible(graph), graph.output_node().all_input_nodes
        members = [node for node in graph.nodes if node in ours]
        inputs = graph.find_nodes(op="placeholder")
        written = write(members, [result], inputs)
        original = graphs.cut_out(written.nodes, inputs, [result])
        self._there = Region(accounts.name_of(members), written.text, original, settings)
        self.text, self._settings = written.text, settings
        like = graphs.value(result)
        self._result = tuple(like.shape), like.stride(), like.dtype
        self._back: dict[tuple[int, ...], Compiled] = {}

    def outline(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        shape, strides, dtype = self._result
        return [inputs[0].new_empty_strided(shape, strides, dtype=dtype)]

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return list(self._there(*inputs))

    def backward(
        self, inputs: Sequence[Tensor], seeds: Sequence[Tensor], wanted: Sequence[int]
    ) -> list[Tensor]:
        values = (*map(lent, inputs), tuple(map(lent, seeds)))
        if (key := tuple(wanted)) not in self._back:
            derivative = Derivative("pullback", tuple((k,) for k in wanted))
            options = replace(self._settings.for_device("cpu"), derivative=derivative)
            function, name = function_of(self.text), f"gradient of {self._there.name}"
            search(name, function, self.text, values, options, self._settings)
            self._back[key] = Compiled(function, options)
        return list(map(torch.from_numpy, self._back[key](values)[2]))


def _wins(fused: _Fused, part: GraphModule, examples: list[Tensor], settings: Settings) -> bool:
    if settings.backward == "own":
        return _is_differentiable(fused, examples)
    if sum(one.numel() for one in examples) < _WORTH_A_CONTEST:
        return False
    layouts = [(one.dtype, tuple(one.shape), one.stride(), one.requires_grad) for one in examples]
    question = fused.text, layouts, torch.get_num_threads(), torch.__version__
    decision = Decision("backward", question, settings.for_device("cpu"))
    if decision.is_open(trials := settings.options.trials):
        if _is_differentiable(fused, examples):
            decision.contest(
                trials, _our_passes(fused, examples), _their_passes(part, examples, settings)
            )
        else:
            decision.settle(trials, ours=False)
    return decision.is_ours


def _our_passes(fused: _Fused, examples: list[Tensor]) -> Callable[[], object]:
    wanted = [k for k, one in enumerate(examples) if one.requires_grad]
    given = [one.detach() for one in examples]
    seed = torch.rand_like(fused.outline(given)[0])

    def both() -> object:
        return fused.forward(given), fused.backward(given, [seed], wanted)

    both()
    return both


def _their_passes(
    part: GraphModule, examples: list[Tensor], settings: Settings
) -> Callable[[], object]:
    """PyTorch's graphs, compiled as usual. The partitioner goes by the parameters' names."""

    def joint(primals: list[Tensor], tangents: list[Tensor]) -> list[Tensor]:
        (result,) = part(*primals)
        return [
            result,
            *torch.autograd.grad(result, [x for x in primals if x.requires_grad], tangents),
        ]

    given = [one.detach() for one in examples]
    seed = torch.rand_like(part(*given)[0])
    with torch.enable_grad():
        traced = make_fx(joint, decompositions.table(), "fake")(examples, [seed])
    traced.graph.set_codegen(torch.fx.graph.CodeGen())
    halves = differentiation.partition(traced, None, num_fwd_outputs=1)
    there, back = (assemble(half, settings, "")[0].forward for half in halves)

    def both() -> object:
        result, *saved = there([*given])
        return result, back([*saved, seed])

    both()
    return both


def _is_differentiable(fused: _Fused, examples: list[Tensor]) -> bool:
    try:
        _our_passes(fused, examples)
    except (Unsupported, RuntimeError):
        return False
    return True


def _replace(run: Sequence[Node], inputs: Sequence[Node], number: int) -> None:
    last = run[-1]
    with last.graph.inserting_before(last):
        call = last.graph.call_function(torch.ops.tuner.function.default, (list(inputs), number))
        result = last.graph.call_function(operator.getitem, (call, 0))
    result.meta = dict(last.meta)
    last.replace_all_uses_with(result)
    for node in reversed(run):
        node.graph.erase_node(node)
