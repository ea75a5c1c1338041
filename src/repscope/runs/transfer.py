"""Starting a run from the weights of others."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from repscope.agents.interface import Agent
from repscope.components.settings import show_value
from repscope.config.schema import Config
from repscope.config.sources import STUDY, Source, sources
from repscope.errors import UserError
from repscope.store.folder import RunFolder
from repscope.store.weights import read_weights
from repscope.system.files import Json
from repscope.system.messages import logger

_SAME = ("agent.encoder", "agent.shared_encoder", "agent.shared_features")
"""Differences that shapes need not show. For one encoder, only the first matters."""


class _Weights(NamedTuple):
    tensors: dict[str, Tensor]
    record: Json


class Transfer:
    """What a new run takes from others. A resumed one has it all in its checkpoint."""

    def __init__(
        self, config: Config, folder: RunFolder, planned: Mapping[Path, Config] | None = None
    ) -> None:
        """A source that is only `planned` stands in untrained, so that its fit can be checked."""
        self._config, self._taken = config, {}
        for key, (source, path) in source_folders(config, folder).items():
            try:
                self._taken[key] = _read(path, source.encoder, config, (planned or {}).get(path))
            except UserError as error:
                raise UserError(f"{key}: {error}") from None
        if self._taken:
            self.apply(config.make_agent())  # so that a misfit is refused before any write

    @property
    def record(self) -> Json:
        """The entry of `run.json`, if there is one."""
        return (
            {"sources": {k: each.record for k, each in self._taken.items()}} if self._taken else {}
        )

    def apply(self, agent: Agent) -> None:
        for key, (tensors, record) in self._taken.items():
            role = key.partition(".")[0]
            part = (
                agent if role == "agent" else agent.encoders()[self._config.agent.encoder_of(role)]
            )
            _check_fit(part, tensors, f"{key}: the weights of {record['run']}")
            part.load_state_dict(tensors)
            if part is not agent:
                agent.encoders_replaced()


def source_folders(config: Config, folder: RunFolder) -> dict[str, tuple[Source, Path]]:
    """By key, each source with its folder."""
    own = folder.path.resolve()
    task = config.env.task.partition("@")[0]
    meanings = {"{task}": task, "{seed}": str(config.seed), STUDY: str(own.parent.parent.parent)}
    found = {}
    for key, source in sources(config.flat()).items():
        in_study = source.run.startswith(STUDY)  # whose folders have the tasks' names encoded
        path = source.run.replace("{task}", own.parent.name) if in_study else source.run
        for placeholder, meaning in meanings.items():
            path = path.replace(placeholder, meaning)
        found[key] = source, Path(path)
    return found


def warn_of_changed_sources(config: Config, folder: RunFolder) -> None:
    """A source may have been trained again since this run began."""
    recorded = folder.record().sources if folder.holds_run() else {}
    for key, (_, path) in source_folders(config, folder).items():
        if key not in recorded:
            continue
        file = path / recorded[key]["file"]
        if (
            file.is_file()
            and hashlib.sha256(file.read_bytes()).hexdigest() != recorded[key]["sha256"]
        ):
            logger.warning(f"{folder.path} began from other weights than {path} has now.")


def _read(path: Path, encoder: str, config: Config, planned: Config | None) -> _Weights:
    """Those that stand for the run: at its shift, if it has one."""
    source = RunFolder(path)
    if not planned and source.record().status != "complete":
        raise UserError(f"{path} has not finished training.")
    theirs = planned or source.config()
    own_keys, their_keys = config.flat(), theirs.flat()
    for key in _SAME[: 1 if encoder else None]:
        there, here = (show_value(each.get(key, False)) for each in (their_keys, own_keys))
        if there != here:
            raise UserError(
                f"{path} has {key}={there}, and this run {here}. They must be the same."
            )
    names = theirs.agent.encoder_names
    if encoder and encoder not in names:
        raise UserError(f"{path} has no {encoder} encoder, but {' and '.join(names)}.")
    record: Json = {"run": str(path)}
    if planned:
        tensors = planned.make_agent().state_dict()
    else:
        shift = theirs.correlation_shift_step
        file = source.snapshot_file(shift) if shift else source.weights_file
        if not file.is_file():
            raise UserError(f"{file} is missing.")
        tensors, step = read_weights(file)
        record |= {"file": file.relative_to(path).as_posix(), "step": step}
        record["sha256"] = hashlib.sha256(file.read_bytes()).hexdigest()
    prefix = theirs.agent.weights_prefix(encoder) if encoder else ""
    taken = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
    return _Weights(taken, record)


def _check_fit(part: nn.Module, tensors: dict[str, Tensor], subject: str) -> None:
    own = part.state_dict()
    for name in sorted(own.keys() | tensors.keys()):
        theirs, ours = (
            list(each[name].shape) if name in each else "missing" for each in (tensors, own)
        )
        if theirs != ours:
            raise UserError(
                f"{subject} do not fit: {name} is {theirs} there and {ours} here. Give both runs "
                "the same family of algorithm, architecture and size of image."
            )
