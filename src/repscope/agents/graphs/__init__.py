"""Each update as one pure function, which PyTorch's compiler takes whole.

Agents and objectives are written as ordinary PyTorch. `tape` records one update. `program` cuts the
record into the drawing of a sample, and a function of that sample, the parameters and the
optimisers' state, with the loss, the gradients, the clipping and Adam inside it. `replaying` uses
that function once it has matched an eager update.

`torch.compile` cannot trace these updates from their Python: they draw from generators of their
own, call `backward`, and fetch a batch's parts as an objective asks for them. So this package uses
parts of PyTorch that are not public, and `choice` names the versions that it is tested on.
"""
