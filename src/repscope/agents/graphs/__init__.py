"""Updates in two halves: drawing a sample, and static arithmetic that can be replayed.

Agents and objectives are written as ordinary PyTorch. `tape` records one update, `program` cuts
that record into the two halves, and `replaying` uses them once they have matched an eager update.
"""
