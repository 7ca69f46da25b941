"""Programs that know nothing of the tuner: `tune DIR --run COMMAND`, and `tune run`.

launching   runs a script or module as Python would, with the code of some functions exchanged
recording   in the watched command: times the pieces, and keeps their arguments
snapshots   carries one call from that process to the tuner's
marks       which runs of which functions were tuned, for `tune run` to replace
"""
