"""The call path: guards, the cache of compiled code, and running that code.

Nothing here imports the compiler until it has found that there is something to compile.
"""
