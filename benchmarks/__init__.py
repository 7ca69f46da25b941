"""The benchmark behind scripts/bench.py. It is not installed.

`cases` says what is measured, `contest` measures one case, and `report` prints the results. Each
contender lives in a `worker` process of its own, where `contenders` or `ours` adapts it.
"""
