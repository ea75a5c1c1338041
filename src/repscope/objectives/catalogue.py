"""Finding an objective's class and settings from its table in the configuration."""

from pydantic import ValidationError

from repscope import user_code
from repscope.dotted import Keys, nest
from repscope.errors import UserError, unknown
from repscope.objectives.interface import Objective
from repscope.objectives.saved_settings import from_plain
from repscope.registry import registered
from repscope.settings import explain

BUILT_IN: dict[str, type[Objective]] = registered("repscope.objectives", "OBJECTIVE")


def find_objective(key: str, table: Keys) -> tuple[type[Objective], Objective.Settings]:
    """The class and the settings under a key such as `critic.objectives.mico`."""
    name, values = key.rpartition(".")[2], nest(table)
    if (reference := values.pop("class", None)) is None:
        if name not in BUILT_IN:
            hint = f"For your own, set {key}.class=FILE.py:NAME"
            raise UserError(f"{unknown('objective', name, BUILT_IN)} {hint}")
        kind = BUILT_IN[name]
    else:
        if not user_code.is_reference(reference):
            raise UserError(f"{key}.class must be FILE.py:NAME or MODULE:NAME, not {reference}.")
        kind = user_code.load(reference)
        if not (isinstance(kind, type) and issubclass(kind, Objective)):
            raise UserError(f"{reference} must be a subclass of repscope.Objective.")
        if not issubclass(kind.Settings, Objective.Settings):
            raise UserError(f"{reference}'s Settings must extend repscope.Objective.Settings.")
        if (kind.loss, kind.update) == (Objective.loss, Objective.update):
            raise UserError(f"{reference} does nothing. Give it a method loss(self, batch).")
    for need in {kind.needs} if isinstance(kind.needs, str) else kind.needs:
        if need != "target":
            raise UserError(f'{key} needs {need}, but only "target" is ever prepared.')
    for field in values:
        if field not in kind.Settings.model_fields:
            known = [f"{key}.{each}" for each in kind.Settings.model_fields]
            raise unknown("key", f"{key}.{field}", known)
    try:
        return kind, from_plain(kind.Settings, values)
    except ValidationError as invalid:
        raise UserError(explain(invalid, f"{key}.")) from None
