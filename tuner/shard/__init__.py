"""Plans that split a PyTorch model over devices, after TAPAS (Shi et al., 2025)."""

from tuner.shard.errors import ShardError, ShardLimitError
from tuner.shard.hardware import Hardware, measure
from tuner.shard.links import Link
from tuner.shard.planning import plan
from tuner.shard.plans import Plan

__all__ = ["Hardware", "Link", "Plan", "ShardError", "ShardLimitError", "measure", "plan"]
