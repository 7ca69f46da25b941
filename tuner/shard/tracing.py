"""Runs a model on tensors without data, and notes its operators. Any size fits in a laptop."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal
from unittest import mock

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from tuner.shard import effects
from tuner.shard.errors import ShardError
from tuner.shard.graph import Graph, Op, Slot, Value

aten = torch.ops.aten

_RESHAPES = (
    "view",
    "reshape",
    "_unsafe_view",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
    "view_as",
    "reshape_as",
)
_TURNS = ("t", "transpose", "permute", "numpy_T", "mT", "swapaxes", "movedim")
_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None}
_PLAIN = (bool, int, float, str, type(None))


def trace(
    model: nn.Module, forward: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Graph:
    """The model's weights and the inputs may be on any device, meta included. None is read."""
    mode, recorder = FakeTensorMode(allow_non_fake_inputs=True, static_shapes=True), _Recorder()

    def source(given: Tensor, origin: Literal["input", "parameter", "buffer"], name: str) -> Tensor:
        with mode:
            fake = torch.empty(given.shape, dtype=given.dtype)
        is_parameter = origin == "parameter"
        facts = is_parameter, origin == "input", is_parameter and given.requires_grad
        recorder.add(fake, Value(tuple(given.shape), given.dtype, origin, name, *facts))
        return fake

    leaves, form = tree_flatten((tuple(args), dict(kwargs)))
    if any(isinstance(one, Tensor) and one.requires_grad for one in leaves):
        raise ShardError("an input requires a gradient; only parameters can be given one")
    fakes = [
        source(x, "input", str(k)) if isinstance(x, Tensor) else x for k, x in enumerate(leaves)
    ]
    state = {name: source(one, "parameter", name) for name, one in model.named_parameters()}
    state |= {name: source(one, "buffer", name) for name, one in model.named_buffers()}
    args, kwargs = form.unflatten(fakes)
    try:
        with (
            _reparametrize_module(model, state, tie_weights=True),
            effects.keeping_nothing(model),
            recorder.following(model),
            effects.WithoutHooks(recorder.has_gradient, recorder.refusal),
            _as_compiling(),
            torch.enable_grad(),
            mode,
            torch._C._AutoDispatchBelowAutograd(),
            recorder,
        ):
            result = forward(*args, **kwargs)
        return recorder.finished(result)
    except ShardError:
        raise
    except Exception as error:
        kind = type(error).__name__
        reads = "DataDependent" in kind or "DynamicOutput" in kind
        why = f"it depends on its data ({error})" if reads else f"{kind}: {error}"
        raise recorder.refusal(why.partition("\n")[0]) from error


def _as_compiling() -> contextlib.AbstractContextManager[Any]:
    """Libraries then leave out the shortcuts that look at the data."""
    return mock.patch.object(torch.compiler, "_is_compiling_flag", True)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._values: list[Value] = []
        self._ops: list[Op] = []
        self._constants: dict[int, Tensor] = {}
        self._known: dict[int, tuple[int, Tensor, int]] = {}
        """By identity: its number, itself, and how often its memory had been written by then."""
        self._writes: dict[int, int] = {}
        self._modules = [("", "the model")]

    @contextlib.contextmanager
    def following(self, model: nn.Module) -> Iterator[None]:
        def leave(*_: object) -> None:
            self._modules.pop()

        with contextlib.ExitStack() as hooks:
            for name, module in model.named_modules():
                place = name, f"{name} ({type(module).__name__})"
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_, at=place: self._modules.append(at))
                )
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def refusal(self, why: str) -> ShardError:
        return ShardError(f"{self._modules[-1][1]} cannot be traced: {why}")

    def has_gradient(self, tensor: Tensor) -> bool:
        known = self._known.get(id(tensor))
        return self._values[known[0]].has_gradient if known else tensor.requires_grad

    def add(self, tensor: Tensor, value: Value) -> int:
        self._known[id(tensor)] = len(self._values), tensor, self._writes.get(_memory(tensor), 0)
        self._values.append(value)
        return len(self._values) - 1

    def _number(self, tensor: Tensor) -> int:
        if id(tensor) not in self._known:
            if is_fake(tensor) or tensor.requires_grad:
                raise self.refusal("it uses a weight that is no parameter of the model")
            self._constants[len(self._values)] = tensor
            return self.add(tensor, Value(tuple(tensor.shape), tensor.dtype, "constant"))
        number, _, writes = self._known[id(tensor)]
        if writes != self._writes.get(_memory(tensor), 0):
            raise self.refusal(
                "it writes to a tensor in place, and reads that through another view"
            )
        return number

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        outputs = [one for one in tree_leaves(result) if isinstance(one, Tensor)]
        if not outputs:
            return result
        formal = func._schema.arguments
        given = dict(zip((one.name for one in formal), args, strict=False)) | (kwargs or {})
        tensors = [one for one in tree_leaves(given) if isinstance(one, Tensor)]
        is_learned = any(self._values[self._number(one)].is_learned for one in tensors)
        if func._schema.is_mutable and is_learned:
            self._in_place(func, given, result)
        elif (
            is_learned
            and len(outputs) == 1
            and outputs[0] is tensors[0]
            and "dropout" not in str(func)
        ):
            pass
        elif is_learned and func is aten.cross_entropy_loss.default and _is_usual_loss(given):
            self._loss(given, result)
        else:
            func, given = _canonical(func, given, outputs) if is_learned else (func, given)
            self._note(func, given, outputs)
        return result

    def _note(self, func: Any, given: dict[str, Any], outputs: Sequence[Tensor]) -> None:
        inputs: list[int] = []

        def slot(one: Any) -> Any:
            if not isinstance(one, Tensor):
                return one
            inputs.append(self._number(one))
            return Slot(len(inputs) - 1)

        arguments, is_recorded = tree_map(slot, given), torch.is_grad_enabled()
        read = [self._values[k] for k in inputs]
        if (
            not is_recorded
            and not torch._C._is_fwd_grad_enabled()
            and any(x.has_gradient for x in read)
        ):
            raise self.refusal("it has an autograd.Function, whose backward pass would be lost")
        has_gradient = (
            is_recorded and func is not aten.detach.default and any(x.has_gradient for x in read)
        )
        facts = any(x.is_learned for x in read), any(x.varies for x in read)
        numbers = tuple(
            self.add(
                x,
                Value(
                    tuple(x.shape),
                    x.dtype,
                    "operator",
                    "",
                    *facts,
                    has_gradient and x.is_floating_point(),
                ),
            )
            for x in outputs
        )
        self._ops.append(
            Op(func, arguments, tuple(inputs), numbers, self._modules[-1][0], is_recorded)
        )

    def _in_place(self, func: Any, given: dict[str, Any], result: Any) -> None:
        """As the operator that makes a new tensor, which then goes by the old one's name."""
        name, _, overload = func.__name__.partition(".")
        pure = getattr(getattr(aten, name.removesuffix("_"), None), overload, None)
        is_own = (
            isinstance(result, Tensor) and self._values[self._number(result)].origin == "operator"
        )
        if not name.endswith("_") or pure is None or not is_own:
            raise self.refusal(
                f"`{name}` writes what it has learned to a weight, a buffer or an input"
            )
        if not torch.is_grad_enabled() and self.has_gradient(result):
            raise self.refusal(f"`{name}` under `no_grad` changes a tensor that has a gradient")
        pairs = zip(func._schema.arguments, pure._schema.arguments, strict=False)
        self._note(
            pure, {new.name: given[old.name] for old, new in pairs if old.name in given}, [result]
        )
        memory = _memory(result)
        self._writes[memory] = self._writes.get(memory, 0) + 1
        self._known[id(result)] = len(self._values) - 1, result, self._writes[memory]

    def _loss(self, given: dict[str, Any], result: Tensor) -> None:
        """The loss of each row apart from their mean, so that the rows can be split."""
        with self:
            ignored = given.get("ignore_index", -100)
            each = aten.cross_entropy_loss(given["self"], given["target"], None, 0, ignored)
            mean = aten.div(aten.sum(each), aten.sum(aten.ne(given["target"], ignored)))
        self._known[id(result)] = self._known[id(mean)][0], result, 0

    def finished(self, result: Any) -> Graph:
        """Other objects among the results, such as a cache of keys, would hold fake tensors."""
        leaves, form = tree_flatten(result)
        if records := [type(one).__name__ for one in leaves if dataclasses.is_dataclass(one)]:
            raise self.refusal(f"it returns a {records[0]}; return a tuple or a dict")
        inputs = tuple(self._number(one) for one in leaves if isinstance(one, Tensor))
        slots = iter(range(len(inputs)))
        others = (
            Slot(next(slots)) if isinstance(x, Tensor) else x if isinstance(x, _PLAIN) else None
            for x in leaves
        )
        ops, needed = [Op(None, {}, inputs, (), "")], set(inputs)
        for op in reversed(self._ops):
            is_learned = any(self._values[k].is_learned for k in op.inputs)
            if not is_learned or not needed.isdisjoint(op.outputs):
                ops.append(op)
                needed.update(op.inputs)
        return Graph(tuple(self._values), tuple(ops[::-1]), self._constants, form, tuple(others))


def _memory(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _is_usual_loss(given: dict[str, Any]) -> bool:
    is_plain = given.get("weight") is None and not given.get("label_smoothing")
    return is_plain and given.get("reduction", 1) == 1 and not given["target"].is_floating_point()


def _canonical(
    func: Any, given: dict[str, Any], outputs: list[Tensor]
) -> tuple[Any, dict[str, Any]]:
    """One operator for each family, without arguments that are only looked at."""
    name, x, result = func.overloadpacket.__name__, given.get("self"), outputs[0]
    if not isinstance(x, Tensor) and name != "cat":
        return func, given
    if name == "cat":
        return func, given | {
            "tensors": [one for one in given["tensors"] if one.ndim == result.ndim]
        }
    assert x is not None
    is_whole = name in ("slice", "alias") and result.shape == x.shape
    if (name in _RESHAPES or is_whole) and result.dtype == x.dtype:
        return aten.reshape.default, {"self": x, "shape": list(result.shape)}
    if name in _TURNS:
        probe = torch.empty([2 + k for k in range(x.ndim)], device="meta")
        turned = func(**given | {"self": probe})
        return aten.permute.default, {"self": x, "dims": [n - 2 for n in turned.shape]}
    if name in ("expand", "expand_as", "broadcast_to"):
        return aten.expand.default, {"self": x, "size": list(result.shape)}
    if name in ("to", "type_as", "_to_copy"):
        return aten.to.dtype, {"self": x, "dtype": result.dtype}
    if name in ("split", "chunk", "split_with_sizes") and len({one.shape for one in outputs}) == 1:
        return aten.chunk.default, {
            "self": x,
            "chunks": len(outputs),
            "dim": given.get("dim", 0) % x.ndim,
        }
    if (stem := name.removeprefix("new_").removesuffix("_like")) in _FILLS and stem != name:
        fill = given.get("fill_value", _FILLS[stem])
        made = {"size": list(result.shape), "fill_value": fill, "dtype": result.dtype}
        return aten.full.default, made | {"device": result.device}
    return func, given
