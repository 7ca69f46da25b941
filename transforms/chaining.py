"""Which neighbouring nests form a chain, and which loops step a chain through time."""

from __future__ import annotations

from tuner.transforms import walk
from tuner.transforms.chains import Chain, is_streaming
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import Refusal
from tuner.transforms.scope import Scope
from tuner.transforms.stepping import Stepping, separated


def is_chain(body: Body, scope: Scope) -> bool:
    try:
        _, work = separated(body, scope)
        Chain.of(work, scope)
    except Refusal:
        return False
    return True


def streams(body: Body, scope: Scope) -> bool:
    """Products and the like are limited by arithmetic, and need a recipe of their own."""
    return all(is_streaming(stmt, scope) for stmt in body if walk.bodies(stmt))


def is_stencil_loop(loop: For, scope: Scope) -> bool:
    try:
        stepping = Stepping.of(loop, scope)
    except Refusal:
        return False
    return streams(tuple(stage.stmt for stage in stepping.chain.stages), scope)
