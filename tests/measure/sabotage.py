"""Bodies that misbehave, made from good ones."""

from dataclasses import replace

from tuner.transforms import walk
from tuner.transforms.expr import Const, Op
from tuner.transforms.ir import Store, While


def _with_stores(body, change):
    def rule(stmt):
        return [change(stmt) if isinstance(stmt, Store) and stmt.index else stmt]

    return walk.rewrite_statements(body, rule)


def wrong(body):
    def change(store):
        dtype = store.value.dtype
        return replace(store, value=Op("add", (store.value, Const(0.001, dtype)), dtype))

    return _with_stores(body, change)


def crashing(body):
    return _with_stores(body, lambda s: replace(s, index=(*s.index[:-1], Const(1 << 55))))


def hanging(body):
    return (*body, While(()))


BY_STATUS = {"wrong": wrong, "crashed": crashing, "timeout": hanging}
