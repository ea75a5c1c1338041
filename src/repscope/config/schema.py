"""The configuration of a run: every component's settings, composed and checked together."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Annotated, Any, Literal, get_args

import tomli_w
from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, field_validator
from pydantic.fields import FieldInfo

from repscope.agents.graphs.replaying import Replay
from repscope.agents.learner import Family, Learner
from repscope.agents.model import AgentModel
from repscope.agents.settings import AgentSettings, NetworkSettings
from repscope.config.objective_keys import with_defaults
from repscope.config.presets import find_preset
from repscope.config.runtime import RuntimeSettings
from repscope.dotted import Keys, flatten, nest
from repscope.envs.arguments import is_argument
from repscope.envs.contract import Environment, EnvSettings, Spaces, Split, level_range
from repscope.errors import UserError, unknown
from repscope.networks.chunks import default_chunk_size
from repscope.networks.pretrained import short_name
from repscope.objectives.interface import Role
from repscope.registry import registered
from repscope.settings import (
    MOST_ROWS,
    MOST_SHUFFLES,
    Count,
    Episodes,
    Few,
    Listed,
    NumEnvs,
    Settings,
    Whole,
    explain,
    listed,
    show_value,
    with_commas,
)

EXTRAS = ("layers", "targets", "references", "snapshots")
"""The `measurement.*` keys that add results, and change none."""
ASIDE = ("runtime.", "env.legacy", "intervention.", *(f"measurement.{key}" for key in EXTRAS))
"""The start of keys that change no result. Where `env.legacy` does, the results have `reading`."""
_OPEN_TABLES = (".objectives", "kwargs", "agent.options")
"""Keys whose own keys are not known beforehand."""
_FAMILIES: dict[str, Family] = {
    algorithm: family
    for family in registered("repscope.agents", "FAMILY").values()
    for algorithm in get_args(family.settings.model_fields["algorithm"].annotation)
}
_AGENTS = list(dict.fromkeys(family.settings for family in _FAMILIES.values()))


class CorrelationShiftSettings(Settings):
    """The `shift.*` keys."""

    step: Whole = 0
    """The correlation shift: train on the test split from here, with nothing reset. 0 has none."""


class EvaluationSettings(Settings):
    """The `evaluation.*` keys."""

    episodes: Episodes = 1000
    """Episodes on each split; or, in an environment with scenarios, of each scenario."""
    num_envs: NumEnvs = 64
    """Envs that share them out."""
    interval: Whole = 0
    """Also evaluate every so many steps of training, into the log. 0 never does."""
    interval_episodes: Episodes = 3
    """Episodes of those evaluations, but for the ones at the shift and the end."""


class MeasurementSettings(Settings):
    """The `measurement.*` keys."""

    steps: Annotated[Count, Field(le=100_000_000)] = 2**16
    """Agent steps to collect. More are, if these give too few rows."""
    num_envs: NumEnvs = 64
    """Envs that collect them."""
    rows: Annotated[Count, Field(le=MOST_ROWS)] = 4096
    """n, the rows drawn for every metric and encoder."""
    neighbours: Count = 3
    """k, of the estimator."""
    shuffles: Annotated[Whole, Field(le=MOST_SHUFFLES)] = 20
    """Shuffles behind each estimate's no-information level."""
    interval: Whole = 0
    """Also measure, and keep the weights, every so many steps of training. 0 never does."""
    layers: Annotated[bool | str, BeforeValidator(with_commas)] = False
    """Also probe each stage of a built-in encoder; or these submodules, with commas between."""
    targets: Listed = ""
    """Entries of a Gymnasium environment's info to probe for, with commas between."""
    references: Listed = ""
    """Pretrained encoders to measure on the same rows, such as hf:facebook/dinov2-small@112px."""
    snapshots: bool = False
    """Also measure the weights that were kept during training, on the same rows."""

    @field_validator("references")
    @classmethod
    def _are_pretrained(cls, names: str) -> str:
        if len({short_name(name) for name in listed(names)}) < len(listed(names)):
            raise UserError(f"measurement.references names a model twice: {names}.")
        return names


class InterventionSettings(Settings):
    """The `intervention.*` keys."""

    erase: Listed = ""
    """Variables to erase from the acting latent as soon as training ends, with commas between."""
    controls: Few = 3
    """Erasures of random subspaces that stand beside each."""


class SaliencySettings(Settings):
    """The `saliency.*` keys."""

    after_training: bool = False
    """Draw it as soon as training ends, so that a study's report has it."""
    observations: Few = 4
    """Observations that the numbers are taken over. The images show the first."""
    split: Split = "train"
    """train or test: where those come from."""
    played: Annotated[Whole, Field(le=1_000_000)] = 10
    """Agent steps played before they are taken."""
    steps: Annotated[Count, Field(ge=2, le=10_000)] = 50
    """Points on the paths from the baselines. More lower the completeness error."""
    baseline: Annotated[float, Field(ge=0, le=255)] | Literal["frames"] = "frames"
    """Where those paths start: at other frames of the environment, or at a grey from 0 to 255."""


class Config(Settings):
    """All that decides a run."""

    preset: str
    """The kind of environment."""
    seed: Whole = 0
    """Every random stream derives from it."""
    steps: Count
    """Environment steps to train for, rounded up to whole rollouts."""
    env: SerializeAsAny[EnvSettings]
    agent: SerializeAsAny[AgentSettings]
    actor: NetworkSettings = NetworkSettings()
    critic: NetworkSettings = NetworkSettings()
    shift: CorrelationShiftSettings = CorrelationShiftSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    measurement: MeasurementSettings = MeasurementSettings()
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
        advances = 1 if self.agent.long_advances else -(-self.runtime.log_interval // steps)
        return advances * self.steps_per_rollout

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
        for network, letter in ((self.actor, "A"), (self.critic, "C")):
            parts += [f"{name}({letter})" for name in sorted(network.objectives)]
        return "-".join(parts)

    def make_model(self, spaces: Spaces | None = None) -> AgentModel:
        """The networks before any training, on the CPU."""
        family = _FAMILIES[self.agent.algorithm]
        return family.model(self.agent, spaces or self.env.spaces(), self.seed)

    def make_learner(
        self, env: Environment, start: Callable[[AgentModel], None] | None = None
    ) -> Learner:
        """A learner at step 0. `start` may put other weights into its model first."""
        model = self.make_model(env.spaces)
        for role in self.frozen_roles():
            model.encoders()[self.agent.encoder_of(role)].requires_grad_(False).eval()
        if start:
            start(model)
        self.runtime.prepare(model)
        chunk = self.runtime.chunk_size or default_chunk_size(env.observation_shape, model.device)
        return _FAMILIES[self.agent.algorithm].learner(
            env,
            model,
            agent=self.agent,
            actor=self.actor,
            critic=self.critic,
            seed=self.seed,
            chunk_size=chunk,
            replay=Replay(self.runtime.graphs, self.runtime.compile),
        )

    def unused_keys(self) -> dict[str, str]:
        """The keys that mean nothing to this run, each with the reason."""
        own, agent = _fields(type(self.agent)), self.agent
        return agent.unused_keys() | {
            f"agent.{name}": f"only {_takers(name)} have it, not {agent.name}"
            for other in _AGENTS
            for name in _fields(other)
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
        later += ("measurement.",) * (not self.measurement.interval)
        keys = {k: v for k, v in self.experiment_keys().items() if not k.startswith(later)}
        return keys | {"measurement.interval": self.measurement.interval}

    def to_toml(self) -> str:
        """The text of `config.toml`."""
        return tomli_w.dumps(nest(self.flat()))

    def _rounded(self, steps: int) -> int:
        return -(-steps // self.steps_per_rollout) * self.steps_per_rollout


def key_help(preset: str, algorithm: str | None = None) -> dict[str, str]:
    """Every key of a preset, with its help line: for one algorithm's family, or for both."""

    def walk(settings: type[Settings], prefix: str) -> Iterator[tuple[str, str]]:
        for name, field in _fields(settings).items():
            kinds: Any = sections.get(prefix + name, [field.annotation])
            for kind in kinds:
                if isinstance(kind, type) and issubclass(kind, Settings):
                    yield from walk(kind, f"{prefix}{name}.")
                else:
                    yield prefix + name, " ".join((field.description or "").split())

    agents = [_FAMILIES[algorithm].settings] if algorithm else _AGENTS[::-1]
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
    if (family := _FAMILIES.get(str(agent["algorithm"]))) is None:
        raise unknown("agent.algorithm", str(agent["algorithm"]), _FAMILIES)
    try:
        table["env"] = find_preset(preset).env(**table.get("env", {}))
        section = "agent."
        kind = family.settings
        table["agent"] = kind(**{k: v for k, v in agent.items() if k in _fields(kind)}).completed()
        section = ""
        return Config(**table)
    except ValidationError as error:
        raise UserError(explain(error, section)) from None


def check_config(config: Config) -> None:
    """Refuse settings that are each valid but cannot run together."""
    config.agent.check(config.env.num_envs, config.networks)
    for role, other in product(config.frozen_roles(), config.networks):
        same = config.agent.encoder_of(role) == config.agent.encoder_of(other)
        if same and config.networks[other].objectives:
            raise UserError(f"{other}.objectives cannot shape what {role}.freeze_encoder freezes.")
    if 0 < (end := config.flat().get("agent.anneal_steps", 0)) < config.steps:
        raise UserError(
            f"the learning rate reaches 0 at agent.anneal_steps={end}, before "
            f"steps={config.steps}. Raise it, or set it to 0 for a constant rate."
        )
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


def _fields(settings: type[Settings]) -> dict[str, FieldInfo]:
    """By the names of their keys."""
    return {field.alias or name: field for name, field in settings.model_fields.items()}


def _takers(name: str) -> str:
    """The agents that have an `agent.*` key."""
    families = [
        each.family for each in _AGENTS if name in _fields(each) and "class" not in _fields(each)
    ]
    return f"{families[0]} agents" if families else "agents with an agent.class"


def _unknown_key(key: str, known: dict[str, str], preset: str) -> UserError:
    name = key.rpartition(".")[2]
    namesakes = [each for each in known if each.rpartition(".")[2] == name]
    if namesakes and not any(each.startswith(key.partition(".")[0] + ".") for each in namesakes):
        return UserError(f"unknown key {key}. Did you mean {' or '.join(namesakes)}?")
    for attempt in (key, ".".join(key.split(".")[:2])):  # the second, for a slip in an open table
        if "Did you mean" in str(error := unknown("key", attempt, known)):
            return error
    return UserError(f"unknown key {key}. `repscope list {preset}` shows the keys.")
