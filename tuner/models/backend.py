"""`torch.compile(model, backend="tuner")`"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from tuner.models import differentiation, reversal, settings

_numbers = itertools.count(1)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has captured. Each region compiles at its first call."""
    if mode not in (None, "default"):
        raise ValueError(f'there is no mode {mode!r}; for a search, pass options={{"trials": 15}}')
    chosen = settings.parse(options or {})
    reversal.choose(module, chosen)
    stages = differentiation.stages(chosen, f"graph {next(_numbers)}")
    return aot_autograd(**stages)(module, example_inputs)
