"""The configuration of a run: every component's settings, composed and checked together."""

from collections.abc import Iterator
from typing import Any

import tomli_w
from pydantic import SerializeAsAny, ValidationError

from repscope.agents.on_policy.settings import NetworkSettings, OnPolicySettings
from repscope.envs.contract import EnvSettings, level_range
from repscope.errors import UserError, unknown
from repscope.runs.keys import Keys, flatten, nest
from repscope.runs.objective_keys import with_defaults
from repscope.runs.presets import find_preset
from repscope.runs.runtime import RuntimeSettings
from repscope.settings import Count, Settings, Whole, explain, show_value

_OPEN_TABLES = (".objectives", "kwargs")
"""Keys whose own keys are not known beforehand."""


class EvaluationSettings(Settings):
    """The `evaluation.*` keys."""

    episodes: Count = 1000
    """Episodes on each split."""
    num_envs: Count = 64
    """Members that share them out."""


class MeasurementSettings(Settings):
    """The `measurement.*` keys."""

    steps: Count = 2**16
    """Agent steps to collect. More are, if these give too few rows."""
    num_envs: Count = 64
    """Members that collect them."""
    rows: Count = 4096
    """n, the rows drawn for every metric and encoder."""
    neighbours: Count = 3
    """k, of the estimator."""
    shuffles: Whole = 20
    """Shuffles behind each estimate's no-information level."""
    interval: Whole = 0
    """Also measure, and keep the weights, every so many steps of training. 0 never does."""


class Config(Settings):
    """All that decides a run."""

    preset: str
    """The kind of world."""
    seed: Whole = 0
    """Every random stream derives from it."""
    steps: Count
    """Environment steps to train for, rounded up to whole rollouts."""
    env: SerializeAsAny[EnvSettings]
    agent: OnPolicySettings = OnPolicySettings()
    actor: NetworkSettings = NetworkSettings()
    critic: NetworkSettings = NetworkSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    measurement: MeasurementSettings = MeasurementSettings()
    runtime: RuntimeSettings = RuntimeSettings()

    @property
    def steps_per_rollout(self) -> int:
        return self.env.num_envs * self.agent.rollout_length * self.env.steps_per_action

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to whole rollouts."""
        return -(-self.steps // self.steps_per_rollout) * self.steps_per_rollout

    @property
    def misses_auxiliary_phase(self) -> bool:
        """Whether the run has an auxiliary phase, but is too short to reach it."""
        first = self.agent.auxiliary_period * self.steps_per_rollout
        return self.agent.has_auxiliary_phase and self.total_steps < first

    @property
    def label(self) -> str:
        """A name for the method, for a run that no study has named."""
        parts = [self.agent.algorithm, "shared" if self.agent.shared_encoder else "decoupled"]
        for network, letter in ((self.actor, "A"), (self.critic, "C")):
            parts += [f"{name}({letter})" for name in sorted(network.objectives)]
        return "-".join(parts)

    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this run, each with the reason."""
        return self.agent.unused_keys()

    def flat(self) -> Keys:
        """Every key that applies to this run, with its value."""
        unused, keys = self.unused_keys(), flatten(self.model_dump())
        return {key: value for key, value in keys.items() if key not in unused and value != {}}

    def experiment_keys(self) -> Keys:
        """The keys that decide the results: all but `runtime.*`, with `steps` as trained."""
        keys = self.flat() | {"steps": self.total_steps}
        return {key: value for key, value in keys.items() if not key.startswith("runtime.")}

    def to_toml(self) -> str:
        """The text of `config.toml`."""
        return tomli_w.dumps(nest(self.flat()))


def key_help(preset: str) -> dict[str, str]:
    """Every key of a preset, with its help line."""

    def walk(settings: type[Settings], prefix: str) -> Iterator[tuple[str, str]]:
        for name, field in settings.model_fields.items():
            kind: Any = find_preset(preset).env if prefix + name == "env" else field.annotation
            if isinstance(kind, type) and issubclass(kind, Settings):
                yield from walk(kind, f"{prefix}{name}.")
            else:
                yield prefix + name, " ".join((field.description or "").split())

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
    try:
        table["env"] = find_preset(preset).env(**table.get("env", {}))
        section = ""
        return Config(**table)
    except ValidationError as error:
        raise UserError(explain(error, section)) from None


def check_config(config: Config) -> None:
    """Refuse settings that are each valid but cannot run together."""
    config.agent.check_sizes(config.env.num_envs)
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
        if "Did you mean" in str(error := unknown("key", attempt, known)):
            return error
    return UserError(f"unknown key {key}. `repscope list {preset}` shows the keys.")
