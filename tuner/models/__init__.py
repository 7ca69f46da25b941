"""PyTorch models: `torch.compile(model, backend="tuner")`, and what became of them."""

from tuner.models.accounts import Coverage, coverage, explain, reset

__all__ = ["Coverage", "coverage", "explain", "reset"]
