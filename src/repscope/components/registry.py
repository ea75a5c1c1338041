"""How suites, algorithms and objectives register themselves, with their defaults and caps."""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from repscope.components.dotted import Keys


@dataclass(frozen=True)
class Rule:
    """Some keys' values, for the runs that meet a condition.

    `when` names keys, the agent's `family`, the `scale`, or the kind of `observation`. An
    objective's rule may also name its host's `activation`. A tuple stands for any of its values.
    """

    keys: Keys
    when: Keys = field(default_factory=dict)


def matching(rules: Iterable[Rule], chosen: Keys) -> Keys:
    """The values that hold for a run with these choices. A later rule beats an earlier one."""
    keys: Keys = {}
    for rule in rules:
        allowed = {k: v if isinstance(v, tuple) else (v,) for k, v in rule.when.items()}
        if all(chosen.get(key) in values for key, values in allowed.items()):
            keys |= rule.keys
    return keys


def registered(package: str, attribute: str) -> dict[str, Any]:
    """That attribute of each of a package's modules that has it, by the module's name."""
    names = [each.name for each in pkgutil.iter_modules(import_module(package).__path__)]
    modules = {name: import_module(f"{package}.{name}") for name in names}
    return {
        name: vars(each)[attribute] for name, each in modules.items() if attribute in vars(each)
    }
