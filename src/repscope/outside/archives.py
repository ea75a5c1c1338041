"""Steps and latents that were saved in one `.npz` file, under the names that are usual."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.data.transitions import Transitions
from repscope.errors import UserError

_AS_NAMED = ("actions", "rewards", "returns", "levels")
_TABLES = ("observations", "next_observations", "latents", "targets", "factors")
_ENDS = (
    "ended",
    "dones",
    "terminals",
    "timeouts",
    "terminated",
    "truncated",
    "terminations",
    "truncations",
)


def steps_and_latents(
    arrays: dict[str, NDArray[Any]],
) -> tuple[Transitions, dict[str, NDArray[Any]], list[str]]:
    """The steps; the latents by encoder; and the names of the arrays that mean nothing here.

    Several arrays of one kind are named with a dot, as in `latents.actor` and `targets.angle`.
    """
    tables: dict[str, dict[str, Any]] = {kind: {} for kind in _TABLES}
    unused = []
    for name, array in arrays.items():
        kind, _, entry = name.replace("/", ".", 1).partition(".")
        if kind in tables:
            tables[kind][entry] = array
        elif name not in (*_AS_NAMED, *_ENDS):
            unused.append(name)
    if not (tables["latents"] or tables["observations"]):
        raise UserError(
            "the file needs an array called latents, or several such as latents.actor, or one "
            f"called observations. It has: {', '.join(arrays) or 'nothing'}."
        )
    ends = [arrays[name] for name in _ENDS if name in arrays]
    if len({each.shape for each in ends}) > 1:
        raise UserError("the arrays that mark the ends of episodes differ in shape.")

    def by_name(kind: str) -> dict[str, Any]:
        return {entry or kind: array for entry, array in tables[kind].items()}

    steps = Transitions(
        **{name: arrays.get(name) for name in _AS_NAMED},  # type: ignore[arg-type]
        observations=tables["observations"].get("", tables["observations"] or None),
        next_observations=tables["next_observations"].get("", tables["next_observations"] or None),
        ended=np.any(ends, axis=0) if ends else None,
        targets=by_name("targets"),
        factors=by_name("factors"),
    )
    return steps, by_name("latents"), unused
