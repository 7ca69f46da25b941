"""Which of a model's parameters make layers, and why the others keep their plain gradients."""

from __future__ import annotations

import fnmatch
import sys
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from tuner.kfac.layers import Layer, Lookup, Part, Sliding, Transposed

_KINDS = {nn.Linear: Layer, nn.Conv1d: Sliding, nn.Conv2d: Sliding, nn.Embedding: Lookup}


@dataclass(frozen=True, slots=True)
class Found:
    """`taps` has each module's layers by role, and `plain` a reason by parameter's name."""

    layers: list[Layer]
    taps: dict[nn.Module, dict[str, Layer]]
    plain: dict[str, str]


@dataclass(frozen=True, slots=True)
class _Use:
    name: str
    module: nn.Module
    role: str
    kind: type[Layer]
    weight: Part
    bias: Part | None

    @property
    def groups(self) -> int:
        return getattr(self.module, "groups", 1) if self.kind is Sliding else 1

    @property
    def parameters(self) -> list[Tensor]:
        return [part.parameter for part in (self.weight, self.bias) if part]


def _is(module: nn.Module, kind: type[nn.Module]) -> bool:
    return isinstance(module, kind) and type(module).forward is kind.forward


def _uses(name: str, module: nn.Module, trained: Collection[int]) -> Iterator[_Use]:
    def part(owner: nn.Module, attribute: str, rows: slice | None = None) -> Part | None:
        found = dict(owner.named_parameters(recurse=False)).get(attribute)
        return Part(found, rows) if found is not None and id(found) in trained else None

    if _is(module, nn.MultiheadAttention):
        assert isinstance(module, nn.MultiheadAttention)
        for k, role in enumerate("qkv"):
            rows = slice(k * module.embed_dim, (k + 1) * module.embed_dim)
            if weight := part(module, "in_proj_weight", rows) or part(
                module, f"{role}_proj_weight"
            ):
                yield _Use(
                    f"{name}.{role}_proj".lstrip("."),
                    module,
                    role,
                    Layer,
                    weight,
                    part(module, "in_proj_bias", rows),
                )
        if weight := part(module.out_proj, "weight"):
            yield _Use(
                f"{name}.out_proj".lstrip("."),
                module,
                "out",
                Layer,
                weight,
                part(module.out_proj, "bias"),
            )
    # GPT-2's layers. A model that has one has imported them.
    theirs = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)
    for base, kind in (_KINDS | ({theirs: Transposed} if theirs else {})).items():
        if (
            _is(module, base)
            and not getattr(module, "sparse", False)
            and (weight := part(module, "weight"))
        ):
            yield _Use(name, module, "", kind, weight, part(module, "bias"))


def _as_written(name: str) -> str:
    """Without what `torch.compile` adds."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def layers_of(
    model: nn.Module, trained: Collection[int], skip: Sequence[str], widest: int
) -> Found:
    """`trained` has the ids of the parameters that the optimiser changes."""
    parameters = {_as_written(name): one for name, one in model.named_parameters()}
    modules = {_as_written(name): one for name, one in model.named_modules()}
    if split := [name for name, one in parameters.items() if hasattr(one, "device_mesh")]:
        raise ValueError(f"{split[0]} is split over devices, but K-FAC needs whole weights")
    if wrong := [one for one in skip if not isinstance(one, str)]:
        raise ValueError(f"skip takes patterns for the names of modules, not {wrong[0]!r}")
    if lazy := [name for name, one in parameters.items() if nn.parameter.is_lazy(one)]:
        raise ValueError(f"{lazy[0]} has no size yet: call the model once before making KFAC")
    if unknown := [one for one in skip if not fnmatch.filter(modules, one)]:
        raise ValueError(f"skip names {unknown[0]!r}, but the model has no such module")
    skipped = [
        module
        for name, module in modules.items()
        if any(fnmatch.fnmatchcase(name, one) for one in skip)
    ]
    reasons = {id(one): "skipped" for module in skipped for one in module.parameters()}
    reasons |= {
        id(one): "frozen when KFAC was made"
        for one in parameters.values()
        if id(one) not in trained
    }
    usable = {
        id(one) for one in parameters.values() if one.is_floating_point() and one.numel()
    } - set(reasons)
    uses = [use for name, module in modules.items() for use in _uses(name, module, usable)]
    manners: dict[int, set[object]] = defaultdict(set)
    for use in uses:
        for one in use.parameters:
            partners = () if use.role in ("q", "k", "v") else tuple(map(id, use.parameters))
            manners[id(one)].add((use.kind, use.groups, partners))
    layers: dict[Hashable, Layer] = {}
    taps: dict[nn.Module, dict[str, Layer]] = defaultdict(dict)
    for use in uses:
        if any(len(manners[id(one)]) > 1 for one in use.parameters):
            reasons |= dict.fromkeys(map(id, use.parameters), "shared by unlike layers")
            continue
        if (key := (id(use.weight.parameter), str(use.weight.rows))) not in layers:
            layers[key] = use.kind(use.name, use.weight, use.bias, widest, use.groups)
        taps[use.module][use.role] = layers[key]
    own = {id(part.parameter) for one in layers.values() for part in (one.weight, one.bias) if part}
    plain = {
        name: reasons.get(id(one), "not directly the weight or bias of a supported layer")
        for name, one in parameters.items()
        if id(one) not in own
    }
    return Found(list(layers.values()), taps, plain)
