"""From dotted keys to a checked `Config`, with a plain message for each key that is wrong."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pydantic import ValidationError

from repscope.components.dotted import Keys, nest
from repscope.components.settings import (
    Settings,
    explain,
    help_line,
    show_value,
)
from repscope.config.objective_keys import loadable, with_defaults
from repscope.config.presets import find_preset
from repscope.config.schema import AGENT_SETTINGS, FAMILIES, Config, fields_by_key
from repscope.envs.contract import level_range
from repscope.errors import UserError, unknown
from repscope.objectives.treatment import Treatment
from repscope.user_code import is_reference

_OPEN_TABLES = (".objectives", "kwargs", "agent.options", "encoder_options")
"""Keys whose own keys are not known beforehand."""


def key_help(preset: str, algorithm: str | None = None) -> dict[str, str]:
    """Every key of a preset, with its help line: for one algorithm's family, or for both."""

    def walk(settings: type[Settings], prefix: str) -> Iterator[tuple[str, str]]:
        for name, field in fields_by_key(settings).items():
            kinds: Any = sections.get(prefix + name, [field.annotation])
            for kind in kinds:
                if isinstance(kind, type) and issubclass(kind, Settings):
                    yield from walk(kind, f"{prefix}{name}.")
                else:
                    yield prefix + name, help_line(field)

    agents = [FAMILIES[algorithm].settings] if algorithm else AGENT_SETTINGS[::-1]
    sections = {"env": [find_preset(preset).env], "agent": agents}
    return dict(walk(Config, ""))


def build_config(keys: Keys) -> Config:
    """The configuration with these values. Any other key takes its field's default."""
    preset = keys.get("preset")
    if not isinstance(preset, str):
        raise UserError('no preset is named. Add a line such as: preset = "procgen"')
    known = key_help(preset)
    tables = tuple(f"{key}." for key in known if key.endswith(_OPEN_TABLES))
    for key, value in keys.items():
        empty_section = value == {} and any(each.startswith(f"{key}.") for each in known)
        if not (key in known or key.startswith(tables) or empty_section):
            raise _unknown_key(key, known, preset)
    table, section = nest(with_defaults(keys)), "env."
    agent = table.get("agent", {})
    if "class" in agent and agent.get("algorithm", "own") != "own":
        raise UserError("agent.class and agent.algorithm each name the algorithm. Leave one out.")
    agent = {"algorithm": "own" if "class" in agent else find_preset(preset).algorithm} | agent
    family = FAMILIES.get(str(agent["algorithm"]))
    if family is None:
        raise unknown("agent.algorithm", str(agent["algorithm"]), FAMILIES)
    try:
        table["env"] = find_preset(preset).env(**table.get("env", {}))
        section = "agent."
        kind = family.settings
        table["agent"] = kind(
            **{k: v for k, v in agent.items() if k in fields_by_key(kind)}
        ).completed()
        section = ""
        return Config(**table)
    except ValidationError as error:
        raise UserError(explain(error, section)) from None


def check_config(config: Config) -> None:
    """Refuse settings that are each valid but cannot run together."""
    treatments = {key for key, kind, _ in loadable(config.flat()) if issubclass(kind, Treatment)}
    shaping = {}  # a treatment also has a meaning where the heads alone are trained
    for role, network in config.networks.items():
        tables = network.objectives.items()
        kept = {
            name: each for name, each in tables if f"{role}.objectives.{name}" not in treatments
        }
        shaping[role] = network.model_copy(update={"objectives": kept})
    config.agent.check(config.env.num_envs, shaping)
    for role, other in product(config.frozen_roles(), config.networks):
        same = config.agent.encoder_of(role) == config.agent.encoder_of(other)
        if same and shaping[other].objectives:
            raise UserError(
                f"{other}.objectives cannot shape an encoder that {role}.freeze_encoder freezes. "
                "Leave one out."
            )
    for role, network in config.networks.items():
        if network.encoder_options and not is_reference(config.agent.encoder):
            raise UserError(f"{role}.encoder_options are for an encoder of your own.")
    end = config.flat().get("agent.anneal_steps", 0)
    if 0 < end < config.steps:
        raise UserError(
            f"the learning rate reaches 0 at agent.anneal_steps={end}, before "
            f"steps={config.steps}. Raise it, or set it to 0 for a constant rate."
        )
    if bool(config.shift.sequence) != bool(config.shift.interval):
        raise UserError("shift.sequence and shift.interval go together. Set both.")
    for number in range(len(config.shift.sequence)):
        config.env_of(number)
    level_range(config.flat().get("env.num_levels", 1), "train")
    if config.measurement.rows <= config.measurement.neighbours:
        raise UserError("measurement.rows must be more than measurement.neighbours.")


def differences(first: Keys, second: Keys) -> dict[str, tuple[str, str]]:
    """The keys whose values differ, each with both values as text.

    A key that only one side has follows from some other difference, so it is left out if there
    is one. Between two presets, nothing but the preset is worth naming.
    """
    changed = [key for key in first | second if first.get(key) != second.get(key)]
    in_both = [key for key in changed if key in first and key in second]
    return {
        key: (show_value(first.get(key, "unset")), show_value(second.get(key, "unset")))
        for key in (["preset"] if "preset" in changed else in_both or changed)
    }


def _unknown_key(key: str, known: dict[str, str], preset: str) -> UserError:
    name = key.rpartition(".")[2]
    namesakes = [each for each in known if each.rpartition(".")[2] == name]
    if namesakes and not any(each.startswith(key.partition(".")[0] + ".") for each in namesakes):
        return UserError(f"unknown key {key}. Did you mean {' or '.join(namesakes)}?")
    for attempt in (key, ".".join(key.split(".")[:2])):  # the second, for a slip in an open table
        error = unknown("key", attempt, known)
        if "Did you mean" in str(error):
            return error
    return UserError(f"unknown key {key}. `repscope list {preset}` shows the keys.")
