"""From a preset, a file, a scale and the command line to one resolved experiment."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from repscope.components.dotted import Keys, flatten
from repscope.components.registry import Rule, matching
from repscope.components.settings import show_value
from repscope.config import code, objective_keys
from repscope.config.building import build_config, check_config
from repscope.config.keys import read_toml
from repscope.config.objective_keys import merge
from repscope.config.presets import PRESETS, find_preset
from repscope.config.scales import caps
from repscope.config.schema import Config
from repscope.envs.preset import VECTOR
from repscope.errors import UserError, unknown
from repscope.objectives.interface import Objective

_CHOICES = (
    "preset",
    "seed",
    "env.task",
    "agent.algorithm",
    "agent.class",
    "agent.shared_encoder",
    "agent.memory",
)
"""With the list of objectives, these pick an experiment. Any other key departs from it."""
_SCALED_RATES = (
    "critic.learning_rate",
    "critic.objectives.cmid.encoder_learning_rate",
    "actor.objectives.cmid.encoder_learning_rate",
)


@dataclass(frozen=True)
class Experiment:
    """A configuration, and how it stands to its preset."""

    config: Config
    scale: str

    @property
    def modified(self) -> list[str]:
        """The keys that differ from what the preset and the scale alone would give."""
        keys = self.config.experiment_keys()
        del keys["saliency.after_training"]  # which changes no figure
        del keys["saliency.baseline"]  # for which the paper and the default differ
        tables = objective_keys.tables(keys)
        own = ("agent.options.", *(f"{k}." for k, table in tables.items() if "class" in table))
        choices = {k: v for k, v in keys.items() if k in _CHOICES or k.startswith(own[0])}
        choices |= {key: {} for key, table in tables.items() if "class" not in table}
        standard = layered(choices, self.scale, {}).experiment_keys()
        return [
            k for k, value in keys.items() if standard.get(k) != value and not k.startswith(own)
        ]

    @property
    def reduced_rates(self) -> dict[str, tuple[float, float]]:
        """The learning rates that the scale has lowered, each with the published one before it."""
        keys = self.config.flat()
        own = tuple(f"{k}." for k, table in objective_keys.tables(keys).items() if "class" in table)
        rates = [key for key in _SCALED_RATES if key in keys and not key.startswith(own)]
        others = {key: value for key, value in keys.items() if key not in rates}
        source = {"preset": others.pop("preset")}
        published = layered(source, "paper", others).flat()
        scaled = layered(source, self.scale, others).flat()
        return {
            key: (published[key], keys[key])
            for key in rates
            if keys[key] == scaled[key] and scaled[key] != published[key]
        }


def describe_scale(scale: str, modified: list[str]) -> str:
    """The words by which a table or a figure states its scale."""
    return f"{scale} scale, " + (f"modified ({', '.join(modified)})" if modified else "unmodified")


def read_source(source: str | Path, *, trust_code: bool = False) -> Keys:
    """The keys that a preset's name, or a TOML file, stands for."""
    if isinstance(source, str) and source in PRESETS:
        return {"preset": source}
    path = Path(source)
    if path.is_dir():
        raise UserError(f"{path} is a folder but holds no run. Name a preset or a TOML file.")
    if not (path.exists() or path.suffix or len(path.parts) > 1):
        raise unknown("preset", str(source), PRESETS)
    keys = flatten(read_toml(path))
    if not path.with_name("run.json").is_file():
        return code.pinned(keys, path.parent)
    if trust_code:
        code.trust_copies(keys, path.parent)
    return keys


def resolve(source: Keys, scale: str, overrides: Keys) -> Experiment:
    """In rising order: the preset, its algorithm's defaults, `source`, the scale, `overrides`."""
    return Experiment(_checked(layered(source, scale, overrides), source | overrides), scale)


def override(config: Config, overrides: Keys) -> Config:
    """A resolved configuration with some values replaced."""
    return _checked(build_config(merge(config.flat(), overrides)), overrides)


def layered(source: Keys, scale: str, overrides: Keys) -> Config:
    """The sources laid over each other, with each value checked by itself."""
    if "preset" in overrides:
        raise UserError("the preset cannot be overridden. Name it first, or in the TOML file.")
    given = merge(source, overrides)
    config = _layered(given, scale, overrides)
    algorithm = _published_algorithm(given, config)
    if algorithm:
        return _layered({"agent.algorithm": algorithm} | given, scale, overrides)
    return config


def _layered(given: Keys, scale: str, overrides: Keys) -> Config:
    """Defaults depend on choices, such as the algorithm, so the configuration is built in passes.

    The first finds the user's choices, and the next has the defaults that go with them. In the last
    the scale caps the sizes, but for those that the user has overridden.
    """
    chosen = build_config({"steps": 1} | merge(_requirements(given, {}), given))
    preset, choices = find_preset(chosen.preset), _choices(chosen) | {"scale": scale}
    defaults = chosen.agent.algorithm_defaults() | matching(_default_rules(chosen), choices)
    if objective_keys.tables(given):  # whose defaults may depend on those of the preset
        chosen = build_config(merge(defaults, _requirements(given, choices), given))
        own = matching(
            _objective_rules(chosen, "preset_defaults"), _choices(chosen) | {"scale": scale}
        )
        defaults = {k: v for k, v in defaults.items() if ".objectives." not in k} | own
    whole = build_config(merge(defaults, _requirements(given, choices), given))
    uncapped = whole.all_keys()
    rules = [*whole.agent.scale_caps, *preset.scale_caps, *_objective_rules(whole, "scale_caps")]
    limits = caps(rules, choices, whole.env.steps_per_action)
    capped = {key: min(uncapped[key], cap) for key, cap in limits.items() if key in uncapped}
    explicit = {key: uncapped[key] for key in overrides if key in capped}
    keys = uncapped | capped | explicit
    if preset.anneals and "agent.anneal_steps" in keys and "agent.anneal_steps" not in given:
        keys["agent.anneal_steps"] = keys["steps"]
    return build_config(keys)


def task_keys(config: Config) -> set[str]:
    """The keys whose published value depends on the task."""
    return {key for rule in _default_rules(config) if "env.task" in rule.when for key in rule.keys}


def _default_rules(config: Config) -> list[Rule]:
    kinds = [kind for _, kind, _ in objective_keys.loadable(config.flat())]
    return [
        Rule({"agent.encoder": "mlp"}, VECTOR),
        *find_preset(config.preset).defaults,
        *(rule for kind in kinds for rule in kind.run_defaults),
        *_objective_rules(config, "preset_defaults"),
    ]


def _choices(config: Config) -> Keys:
    """What a rule's condition can name, but for the scale."""
    keys = config.flat()
    has_state_vector = config.agent.state_vector != "none"  # which its encoders do not see
    kind = "image" if has_state_vector else config.env.observation_kind()
    stacked = kind == "image" and keys.get("env.frame_stack", 1) > 1
    is_tanh_mlp = kind == "vector" and config.agent.family == "on-policy"
    for role, network in config.networks.items():
        keys[f"{role} activation"] = network.with_default(
            "tanh" if is_tanh_mlp else "relu"
        ).activation
    return keys | {"family": config.agent.family, "observation": kind, "stacked": stacked}


def _published_algorithm(given: Keys, config: Config) -> str | None:
    """That of the critic's objectives, if they agree on one and the actions are continuous."""
    named = {
        kind.published_algorithm
        for key, kind, _ in objective_keys.loadable(given)
        if key.startswith("critic.") and kind.published_algorithm
    }
    chosen = given | _requirements(given, {})
    if len(named) != 1 or "agent.algorithm" in chosen or "agent.class" in chosen:
        return None
    can_act = config.agent.family == "off-policy" or config.env.has_continuous_actions()
    if not can_act:
        return None
    return "sac" if _choices(config)["observation"] == "vector" else named.pop()


def _objective_rules(config: Config, kind_of_rule: str) -> Iterator[Rule]:
    for key, kind, _ in objective_keys.loadable(config.flat()):
        host = config.agent.encoder_of(key.partition(".")[0]).replace("shared", "actor")
        for rule in getattr(kind, kind_of_rule):
            when = {f"{host} {k}" if k == "activation" else k: v for k, v in rule.when.items()}
            yield Rule(flatten(rule.keys, f"{key}."), when)


def _requirements(keys: Keys, choices: Keys) -> Keys:
    """What the objectives require. Of two in conflict, `_checked` will name the one that lost."""
    return merge(*(_required(kind, choices) for _, kind, _ in objective_keys.loadable(keys)))


def _required(kind: type[Objective], choices: Keys) -> Keys:
    rules = kind.requires
    return matching(rules, choices) if isinstance(rules, tuple) else dict(rules)


def _checked(config: Config, given: Keys) -> Config:
    keys = config.flat()
    for name, kind, _ in objective_keys.loadable(keys):
        if "agent.class" in keys:
            role = name.partition(".")[0]
            raise UserError(
                f"{role}.objectives are for built-in algorithms, not for {config.agent.name}. Put "
                "the loss in your algorithm's own class."
            )
        if config.agent.family not in kind.families:
            families = " and ".join(kind.families)
            raise UserError(f"{name} is for {families} agents, not {config.agent.algorithm}.")
        if name.partition(".")[0] not in kind.roles:
            raise UserError(f"{name} can only go on the {' or the '.join(kind.roles)}.")
        if config.agent.has_memory and not kind.works_with_memory:
            raise UserError(
                f"{name} encodes observations of other steps, which an agent with memory has no "
                "recurrent state for. Leave it out, or set agent.memory=none."
            )
        choices = _choices(config)
        if kind.needs_images and choices["observation"] == "vector":
            raise UserError(
                f"{name} augments images, and {config.env.task} gives none. Leave it out, or train "
                "on rendered frames with env.pictures=render."
            )
        for key, value in _required(kind, choices).items():
            if keys.get(key) != value:
                found = show_value(keys.get(key, "unused"))
                raise UserError(
                    f"{name} requires {key}={show_value(value)}, but it is {found}. Leave that key "
                    "out, and it is set for you."
                )
    for key, reason in config.unused_keys().items():
        if any(each == key or each.startswith(f"{key}.") for each in given):
            raise UserError(f"{key} does not apply here: {reason}.")
    check_config(config)
    return config
