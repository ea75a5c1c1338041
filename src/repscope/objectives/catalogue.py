"""Finding an objective's class and settings from its table in the configuration."""

from repscope import user_code
from repscope.components.dotted import Keys, nest
from repscope.components.registry import registered
from repscope.errors import UserError, unknown
from repscope.objectives.interface import Objective
from repscope.objectives.treatment import Treatment
from repscope.user_code.saved_settings import from_plain

BUILT_IN: dict[str, type[Objective]] = registered("repscope.objectives", "OBJECTIVE")


def find_objective(key: str, table: Keys) -> tuple[type[Objective], Objective.Settings]:
    """The class and the settings under a key such as `critic.objectives.mico`."""
    name, values = key.rpartition(".")[2], nest(table)
    if "class" in values:
        reference = values.pop("class")
        kind = user_code.load_subclass(f"{key}.class", reference, Objective)
        hooks = ("loss", "update", "before_rollout", "after_update")
        if all(getattr(kind, each, None) in (None, getattr(Treatment, each)) for each in hooks):
            raise UserError(f"{reference} does nothing. Give it a method loss(self, batch).")
    elif name in BUILT_IN:
        kind = BUILT_IN[name]
    else:
        hint = f"For your own, set {key}.class=FILE.py:NAME"
        raise UserError(f"{unknown('objective', name, BUILT_IN)} {hint}")
    for need in {kind.needs} if isinstance(kind.needs, str) else kind.needs:
        if need != "target":
            raise UserError(
                f'{key} needs {need}, but "target" is the only thing that an objective can ask for.'
            )
    return kind, from_plain(kind.Settings, values, key)
