"""A study of format 1 kept its command in a second file, and took defaults that have changed."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from repscope.components.dotted import flatten
from repscope.config.keys import read_toml
from repscope.errors import UserError
from repscope.store.migrations.to_format_2.keys import config
from repscope.system.files import Json, read_json

_OLD_DEFAULTS: dict[str, list[float]] = {
    "agent.scale_rewards": [False],
    "agent.discount": [0.999],
    "actor.adam_epsilon": [1e-8],
    "critic.adam_epsilon": [1e-8],
    "actor.learning_rate": [5e-4],
    "critic.learning_rate": [5e-4, 1e-3],
    "critic.objectives.cmid.encoder_learning_rate": [1e-3],
    "actor.objectives.cmid.encoder_learning_rate": [1e-3],
    "evaluation.interval_episodes": [3],
}
_CHANGED_PRESETS = ("distractors", "correlated", "gymnasium")


def manifest(entries: Json, study: Path) -> Json:
    """The entries of `study.json`."""
    return entries | {"command": _command(study), "kept_defaults": _kept_defaults(study)}


def _command(study: Path) -> Json | None:
    """None if the folder has none, as repscope 0.1.0 kept none."""
    file = study / ".source/options.json"
    if not file.is_file():
        return None
    command = read_json(file)
    command["options"] = {"scale": command.pop("scale"), "overrides": command.pop("overrides")}
    return command


def _kept_defaults(study: Path) -> Json:
    """By method, the old defaults that its runs have, so that new runs can be pooled with them."""
    kept: Json = {}
    for file in sorted(study.glob("[!.]*/*/seed-*/config.toml")):
        method = unquote(file.parts[-4])
        with suppress(UserError):  # that run's own status names the damage
            keys = {} if method in kept else flatten(read_toml(file))
            if keys.get("preset") in _CHANGED_PRESETS:
                kept[method] = {
                    k: keys[k] for k, old in _OLD_DEFAULTS.items() if keys.get(k) in old
                }
            if keys.get("preset") == "gymnasium":
                kept[method] |= {"env.pictures": config(keys).get("env.pictures", "auto")}
    return kept
