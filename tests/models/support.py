"""Compares compiled PyTorch with eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_leaves

import tuner


def compiled(function, dynamic=None, fullgraph=True, **options):
    torch._dynamo.reset()
    tuner.models.reset()
    options = {"strict": True} | options
    return torch.compile(
        function, backend="tuner", options=options, dynamic=dynamic, fullgraph=fullgraph
    )


def observed(function, inputs, parameters=()):
    """The results, the gradients under one random cotangent, and the inputs afterwards."""
    inputs = copy.deepcopy(inputs)
    torch.manual_seed(1)
    results = [one for one in tree_leaves(function(*inputs)) if isinstance(one, torch.Tensor)]
    leaves = [one for one in (*inputs, *parameters) if getattr(one, "requires_grad", False)]
    outputs = [one for one in results if one.requires_grad]
    seeds = [torch.randn(one.shape, dtype=one.dtype) for one in outputs]
    gradients = torch.autograd.grad(outputs, leaves, seeds, allow_unused=True) if outputs else ()
    return results, gradients, inputs


def assert_close(actual, expected, tolerance=2e-5):
    """Relative to the largest finite element, since sums cancel."""
    for mine, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.is_floating_point() and theirs.numel():
            scale = max(float(theirs.detach().nan_to_num(0, 0, 0).abs().max()), 1.0)
            slack = tolerance * (1e-7 if theirs.dtype == torch.float64 else 1)
            torch.testing.assert_close(mine, theirs, rtol=0, atol=slack * scale, equal_nan=True)
        else:
            torch.testing.assert_close(mine, theirs, rtol=0, atol=0)


def steps(tensor):
    return [
        step
        for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        if size > 1 and tensor.numel()
    ]


def agree(function, *inputs, fast=None, tolerance=2e-5, **options):
    """Values, gradients, changes to the inputs, and the strides of the results."""
    fast = compiled(function, **options) if fast is None else fast
    parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    actual, expected = (observed(one, inputs, parameters) for one in (fast, function))
    assert_close(actual, expected, tolerance)
    assert list(map(steps, actual[0])) == list(map(steps, expected[0]))
    return tuner.models.coverage()


def normal(*shape, dtype=torch.float32, grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_(grad)
