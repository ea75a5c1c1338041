"""The configuration of a run: every component's settings, composed and checked together."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import tomli_w
from pydantic import SerializeAsAny, ValidationError
from pydantic.fields import FieldInfo

from repscope.agents.graphs.choice import repays_compiling
from repscope.agents.interface import Agent, device_of
from repscope.agents.learner import Family, Learner
from repscope.agents.replay import Training
from repscope.agents.settings import AgentSettings, NetworkSettings
from repscope.components.dotted import Keys, flatten, nest
from repscope.components.registry import registered
from repscope.components.settings import (
    Count,
    Settings,
    Whole,
    explain,
)
from repscope.config.runtime import RuntimeSettings
from repscope.config.sections import (
    DiagnosticsSettings,
    EvaluationSettings,
    InterventionSettings,
    MeasurementSettings,
    SaliencySettings,
    ShiftSettings,
)
from repscope.envs.arguments import is_argument, with_changes
from repscope.envs.contract import Environment, EnvSettings, Spaces, Split
from repscope.errors import UserError, unknown
from repscope.networks.chunks import default_chunk_size
from repscope.objectives.interface import Role
from repscope.user_code import is_reference

EXTRAS = ("layers", "targets", "references", "snapshots", "lags")
"""The `measurement.*` keys that add results, and change none."""
ASIDE = ("runtime.", "intervention.", "diagnostics.", *(f"measurement.{key}" for key in EXTRAS))
"""The start of keys that change no result."""
FAMILIES: dict[str, Family] = {
    algorithm: family
    for family in registered("repscope.agents", "FAMILY").values()
    for algorithm in get_args(family.settings.model_fields["algorithm"].annotation)
}
AGENT_SETTINGS = list(dict.fromkeys(family.settings for family in FAMILIES.values()))


class Stage(NamedTuple):
    """A stretch of training in one environment. The correlation shift changes only the split."""

    number: int
    split: Split


class Config(Settings):
    """All that decides a run."""

    preset: str
    """The kind of environment, which also gives the other keys their defaults."""
    seed: Whole = 0
    """The seed of everything that is random in the run."""
    steps: Count
    """Environment steps to train for, rounded up to whole rollouts."""
    env: SerializeAsAny[EnvSettings]
    agent: SerializeAsAny[AgentSettings]
    actor: NetworkSettings = NetworkSettings()
    critic: NetworkSettings = NetworkSettings()
    shift: ShiftSettings = ShiftSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    measurement: MeasurementSettings = MeasurementSettings()
    diagnostics: DiagnosticsSettings = DiagnosticsSettings()
    saliency: SaliencySettings = SaliencySettings()
    intervention: InterventionSettings = InterventionSettings()
    runtime: RuntimeSettings = RuntimeSettings()

    @property
    def networks(self) -> dict[Role, NetworkSettings]:
        return {"actor": self.actor, "critic": self.critic}

    @property
    def steps_per_rollout(self) -> int:
        return self.env.num_envs * self.agent.steps_at_a_time * self.env.steps_per_action

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to whole rollouts."""
        return self._rounded(self.steps)

    @property
    def correlation_shift_step(self) -> int | None:
        """`shift.step`, likewise; or None if there is no shift, or the run ends before it."""
        step = self._rounded(self.shift.step)
        return step if 0 < step <= self.total_steps else None

    def stage_at(self, step: int) -> Stage:
        """Where the step after so many is taken."""
        interval, shift = self._rounded(self.shift.interval), self.correlation_shift_step
        return Stage(
            step // interval if interval else 0, "test" if shift and step >= shift else "train"
        )

    def env_of(self, number: int) -> EnvSettings:
        """The environment in one stage of `shift.sequence`."""
        if not self.shift.sequence:
            return self.env
        changes = nest(flatten(self.shift.sequence[number % len(self.shift.sequence)]))
        for key, value in changes.items():
            if key not in type(self.env).model_fields:
                raise unknown("env key in shift.sequence,", key, type(self.env).model_fields)
            if key in ("num_envs", "action_repeat") or (key == "task" and is_reference(value)):
                raise UserError(f"shift.sequence cannot set env.{key} to {value}.")
        try:
            return type(self.env)(**with_changes(self.env.model_dump(), changes))
        except ValidationError as error:
            raise UserError(explain(error, "in shift.sequence, env.")) from None

    def as_trained_at(self, step: int) -> "Config":
        """With the environment that the weights of a step were last trained in."""
        return self.model_copy(update={"env": self.env_of(self.stage_at(max(0, step - 1)).number)})

    @property
    def diagnostics_interval(self) -> int:
        """By default ten rollouts, or the rows of the log that hold about 2,000 updates."""
        if self.diagnostics.interval != "auto":
            return self.diagnostics.interval
        if self.agent.family == "on-policy":
            return 10 * self.log_interval
        return max(1, 2000 // self.runtime.log_interval) * self.log_interval

    @property
    def result_step(self) -> int:
        """The step whose weights stand for the run: the last that has seen no test data."""
        return self.correlation_shift_step or self.total_steps

    @property
    def snapshot_steps(self) -> set[int]:
        """Step 0; and a half, a quarter and so on of the way to the result."""
        count = self.runtime.snapshots
        return {self._rounded(self.result_step >> n) if n else 0 for n in range(count)}

    @property
    def log_interval(self) -> int:
        """Environment steps between rows of the log."""
        steps = self.env.num_envs * self.agent.steps_at_a_time
        rollouts = 1 if self.agent.long_updates else -(-self.runtime.log_interval // steps)
        return rollouts * self.steps_per_rollout

    @property
    def untrained_parts(self) -> str:
        """What the run does not reach before its results are taken, if there is any such."""
        return self.agent.untrained_parts(
            self.result_step // self.steps_per_rollout, self.env.num_envs
        )

    @property
    def label(self) -> str:
        """A name for the method, for a run that no study has named."""
        parts = [self.agent.name, "shared" if self.agent.shared_encoder else "decoupled"]
        if self.agent.has_memory:
            parts.append(self.flat()["agent.memory"])
        for network, letter in ((self.actor, "A"), (self.critic, "C")):
            parts += [f"{name}({letter})" for name in sorted(network.objectives)]
        return "-".join(parts)

    def make_agent(self, spaces: Spaces | None = None) -> Agent:
        """The agent before any training, on the CPU."""
        family = FAMILIES[self.agent.algorithm]
        return family.agent(self.agent, spaces or self.env.spaces(), self.seed, self.networks)

    def make_learner(
        self, env: Environment, start: Callable[[Agent], None] | None = None
    ) -> Learner:
        """The agent in training, at step 0. `start` may give it other weights first."""
        agent = self.make_agent(env.spaces)
        for role in self.frozen_roles():
            agent.encoders()[self.agent.encoder_of(role)].requires_grad_(False).eval()
        if start:
            start(agent)
        self.runtime.prepare(agent)
        chunk = self.runtime.chunk_size or default_chunk_size(
            env.observation_space, device_of(agent)
        )
        compiled = self.compiles(env.spaces)
        return Learner(agent, Training(env, self.agent, self.networks, self.seed, chunk, compiled))

    def compiles(self, spaces: Spaces) -> bool:
        """What `runtime.compile` means for this run on this machine."""
        if self.runtime.compile != "auto":
            return self.runtime.compile
        rollouts = self.total_steps // self.steps_per_rollout
        updates = self.agent.update_count(rollouts, self.env.num_envs, self.networks)
        return repays_compiling(updates, spaces.observations, self.runtime.torch_device())

    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this run, each with the reason."""
        own, agent = fields_by_key(type(self.agent)), self.agent
        return agent.unused_keys() | {
            f"agent.{name}": f"only {_takers(name)} have it, not {agent.name}"
            for other in AGENT_SETTINGS
            for name in fields_by_key(other)
            if name not in own
        }

    def frozen_roles(self) -> list[Role]:
        """Those whose `freeze_encoder` is set."""
        return [role for role, each in self.networks.items() if each.freeze_encoder]

    def all_keys(self) -> Keys:
        """Every key, whether or not it applies."""
        return flatten(self.model_dump(by_alias=True))

    def flat(self) -> Keys:
        """Every key that applies to this run, with its value."""
        unused, keys = self.unused_keys(), self.all_keys()
        return {
            key: value
            for key, value in keys.items()
            if key not in unused and (value != {} or is_argument(key))
        }

    def experiment_keys(self) -> Keys:
        """The keys that decide the results: all but `ASIDE`, with `steps` as trained."""
        keys = self.flat() | {"steps": self.total_steps}
        return {key: value for key, value in keys.items() if not key.startswith(ASIDE)}

    def training_keys(self) -> Keys:
        """Those of them that decide the weights and the log. The rest can change afterwards."""
        later: tuple[str, ...] = ("evaluation.episodes", "evaluation.num_envs", "saliency.")
        if not self.measurement.interval:
            later += ("measurement.",)
        keys = {k: v for k, v in self.experiment_keys().items() if not k.startswith(later)}
        return keys | {"measurement.interval": self.measurement.interval}

    def to_toml(self) -> str:
        """The text of `config.toml`."""
        return tomli_w.dumps(nest(self.flat()))

    def _rounded(self, steps: int) -> int:
        return -(-steps // self.steps_per_rollout) * self.steps_per_rollout


def fields_by_key(settings: type[Settings]) -> dict[str, FieldInfo]:
    """By the names of their keys."""
    return {field.alias or name: field for name, field in settings.model_fields.items()}


def _takers(name: str) -> str:
    """The agents that have an `agent.*` key."""
    families = [
        each.family
        for each in AGENT_SETTINGS
        if name in fields_by_key(each) and "class" not in fields_by_key(each)
    ]
    return f"{families[0]} agents" if families else "agents with an agent.class"
