"""Runs a function that cannot be compiled whole: its pieces in C, and the rest in Python.

outline    which statements may be cut out, and the function that a run of them becomes
worth      whether a run has enough work, on the values that it meets, to repay the call
rewriting  the function's own statements, each behind a gate that offers it to a piece
driver     decides at run time which runs become pieces, from what the compiler refuses
piece      one outlined run, and its compiled variants
"""
