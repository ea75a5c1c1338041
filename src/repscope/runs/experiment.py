"""From a preset, a file, a scale and the command line to one resolved experiment."""

from dataclasses import dataclass
from pathlib import Path

from repscope.errors import UserError, unknown
from repscope.runs.config import Config, build_config, check_config
from repscope.runs.keys import Keys, flatten, read_toml
from repscope.runs.presets import PRESETS, find_preset

_CHOICES = ("seed", "env.task", "agent.algorithm", "agent.shared_encoder")
"""These pick one of the published experiments. Any other key departs from it."""


@dataclass(frozen=True)
class Experiment:
    """A configuration, and how it stands to its preset."""

    config: Config
    scale: str

    @property
    def modified(self) -> list[str]:
        """The keys that differ from what the preset and the scale alone would give."""
        keys = self.config.experiment_keys()
        choices = {key: keys[key] for key in ("preset", *_CHOICES)}
        standard = layered(choices, self.scale, {}).experiment_keys()
        return [key for key, value in keys.items() if standard.get(key) != value]


def describe_scale(scale: str, modified: list[str]) -> str:
    """The words by which a table or a figure states its scale."""
    return f"{scale} scale, " + (f"modified ({', '.join(modified)})" if modified else "unmodified")


def read_source(source: str | Path) -> Keys:
    """The keys that a preset's name, or a TOML file, stands for."""
    if isinstance(source, str) and source in PRESETS:
        return {"preset": source}
    path = Path(source)
    if path.is_dir():
        raise UserError(f"{path} is a folder but holds no run. Name a preset or a TOML file.")
    if path.exists() or path.suffix or len(path.parts) > 1:
        return flatten(read_toml(path))
    raise unknown("preset", str(source), PRESETS)


def resolve(source: Keys, scale: str, overrides: Keys) -> Experiment:
    """In rising order: the preset, its algorithm's defaults, `source`, the scale, `overrides`."""
    config = layered(source, scale, overrides)
    _refuse_unused(config, source | overrides)
    check_config(config)
    return Experiment(config, scale)


def override(config: Config, overrides: Keys) -> Config:
    """A resolved configuration with some values replaced."""
    changed = build_config(config.flat() | overrides)
    _refuse_unused(changed, overrides)
    check_config(changed)
    return changed


def layered(source: Keys, scale: str, overrides: Keys) -> Config:
    """The sources laid over each other, with each value checked by itself."""
    if "preset" in overrides:
        raise UserError("the preset cannot be overridden. Name it first, or in the TOML file.")
    chosen = build_config({"steps": 1} | source | overrides)
    preset = find_preset(chosen.preset)
    defaults = preset.settings | ({} if chosen.agent.shared_encoder else preset.decoupled)
    keys = flatten(build_config(defaults | source).model_dump())
    capped = {key: min(keys[key], cap) for key, cap in preset.caps(scale).items()}
    return build_config(keys | capped | overrides)


def _refuse_unused(config: Config, given: Keys) -> None:
    for key, reason in config.unused_keys().items():
        if key in given:
            raise UserError(f"{key} does not apply here: {reason}.")
