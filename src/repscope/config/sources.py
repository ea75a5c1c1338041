"""The keys that name another run, whose weights a run starts from."""

from pathlib import Path
from typing import NamedTuple

from repscope.components.dotted import Keys
from repscope.errors import UserError

WHOLE = "agent.weights_from"
STUDY = "{study}"
"""In a path, the folder of the run's own study. `{task}` and `{seed}` are the run's own too."""
_KEYS = (WHOLE, "actor.encoder_from", "critic.encoder_from")
_ENCODERS = ("actor", "critic", "shared")


class Source(NamedTuple):
    run: str
    encoder: str
    """Empty for all the weights."""

    def __str__(self) -> str:
        return f"{self.run}:{self.encoder}" if self.encoder else self.run


def sources(keys: Keys) -> dict[str, Source]:
    """Those of the keys that are set, in the order in which they are applied."""
    found = {}
    for key in (key for key in _KEYS if isinstance(keys.get(key), str) and keys[key]):
        run, _, encoder = (keys[key], "", "") if key == WHOLE else keys[key].rpartition(":")
        if key != WHOLE and not (run and encoder in _ENCODERS):
            raise UserError(f"{key} must be RUN:actor, RUN:critic or RUN:shared, not {keys[key]}.")
        found[key] = Source(run, encoder)
    return found


def anchored(keys: Keys, home: Path) -> Keys:
    """Keys that a user wrote, with whole paths. A relative one is sought from `home` first."""
    for key, source in sources(keys).items():
        if not source.run.startswith(STUDY):
            path = Path(source.run).expanduser()
            path = home / path if (home / path.parts[0] if path.parts else home).exists() else path
            keys = keys | {key: str(source._replace(run=str(path.resolve())))}
    return keys
