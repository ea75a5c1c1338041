"""A run's saved results: where they lie, whether they are whole, and whether they are up to date.

No result is ever lost to another. One that a newer result displaces moves beside the snapshot of
its step, or into a folder `results` if that step has a newer one too.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from repscope.analysis.measuring.measurer import METRICS, OBSERVATION
from repscope.analysis.results import Measurement
from repscope.components.dotted import Keys
from repscope.components.seeding import derive_seed
from repscope.config.schema import EXTRAS, Config
from repscope.envs.contract import SPLITS
from repscope.errors import DamagedError
from repscope.store.folder import RunFolder
from repscope.store.migrations import FORMAT_VERSION, upgraded
from repscope.store.results import (
    EvaluationFile,
    InformationFile,
    InterventionFile,
    SaliencyFile,
    Stamp,
)
from repscope.store.validation import validated
from repscope.system.files import read_json, write_json
from repscope.system.messages import warn
from repscope.version import VERSION

Result = TypeVar("Result", bound=Stamp)

_EARLIER = "results"
_CORRELATIONS = {"training", "reversed", "uncorrelated"}
_INTERVENTION_KEYS = (
    "intervention.controls",
    *(f"evaluation.{key}" for key in ("episodes", "num_envs")),
    *(f"measurement.{key}" for key in ("steps", "num_envs", "rows")),
)


class ResultKind(NamedTuple, Generic[Result]):
    name: Literal["evaluation", "information", "saliency", "intervention"]
    """Of its file."""
    section: str
    """Of the keys that it takes."""
    shape: type[Result]

    def settings(self, config: Config) -> Keys:
        """The keys that such a result is computed from."""
        if self.name == "intervention":
            keys = config.flat()
            return {key: keys[key] for key in _INTERVENTION_KEYS}
        return dict(getattr(config, self.section).model_dump())


EVALUATION = ResultKind("evaluation", "evaluation", EvaluationFile)
INFORMATION = ResultKind("information", "measurement", InformationFile)
SALIENCY = ResultKind("saliency", "saliency", SaliencyFile)
INTERVENTION = ResultKind("intervention", "intervention", InterventionFile)


def why_outdated(result: Stamp, step: int, settings: Keys) -> str:
    """Why a result is not what these weights and settings would give now, or nothing if it is.

    A measurement that has more extras than were asked for, such as layers, is up to date.
    """
    if result["step"] != step:
        return f"it is of step {result['step']:,}"
    for key, value in settings.items():
        if result["settings"][key] != value and (value or key not in EXTRAS):
            return f"it was made with {key}={result['settings'][key]}"
    if result["version"] != VERSION:
        return f"repscope {result['version']} made it"
    return ""


def settings_id(settings: Keys) -> str:
    """The same for two results of one step just if their settings give the same numbers."""
    deciding = sorted((key, value) for key, value in settings.items() if key not in EXTRAS)
    return f"{derive_seed(0, str(deciding)):016x}"[-8:]


class SavedResults(Generic[Result]):
    """All the results of one kind in a run's folder."""

    def __init__(self, folder: RunFolder, config: Config, kind: ResultKind[Result]) -> None:
        self._folder, self._config, self._kind = folder, config, kind
        self.main_file = folder.path / f"{kind.name}.json"
        """For the weights that stand for the run."""

    def snapshot_file(self, step: int) -> Path:
        """For any other weights."""
        return self._folder.snapshot_file(step).with_suffix(f".{self._kind.name}.json")

    def latest(self, step: int) -> Result | None:
        """The result of a step that was last asked for."""
        results = self._of_step(step, [self.main_file, self.snapshot_file(step)])
        return results[0] if results else None

    def all(self, step: int) -> list[Result]:
        """Every result of a step, from the latest back."""
        homes = [self.main_file, self.snapshot_file(step)]
        earlier = [
            file for home in homes for file in home.parent.glob(f"{_EARLIER}/{home.stem}-*.json")
        ]
        earlier.sort(key=lambda file: file.stat().st_mtime_ns, reverse=True)
        return self._of_step(step, homes + earlier)

    def current(self, step: int, settings: Keys) -> Result | None:
        """The result that these weights and settings would give, if it is saved."""
        return next(
            (each for each in self.all(step) if not why_outdated(each, step, settings)), None
        )

    def save(self, result: Result, file: Path) -> None:
        """Write a result, after moving any other that is there."""
        before = self._read(file)
        if before and before["step"] != result["step"]:
            self.save(before, self.snapshot_file(before["step"]))
        elif before and _earlier_file(file, before) != _earlier_file(file, result):
            write_json(_earlier_file(file, before), before)
        write_json(file, result)
        _earlier_file(file, result).unlink(missing_ok=True)

    def _of_step(self, step: int, files: Iterable[Path]) -> list[Result]:
        return [each for each in map(self._read, files) if each and each["step"] == step]

    def _read(self, file: Path) -> Result | None:
        """A damaged result counts as missing, since it can be computed again."""
        try:
            stored = upgraded(self._kind.name, read_json(file), file)
            stored["format_version"] = FORMAT_VERSION
            validated(self._kind.shape, stored, file)
            if not self._names_agree(stored):
                raise DamagedError(f"{file} is damaged: the names in it do not agree.")
        except FileNotFoundError:
            return None
        except DamagedError as error:
            warn(f"{error} It is left out until it is computed again.")
            return None
        return cast(Result, stored)

    def _names_agree(self, result: Any) -> bool:
        """Its type cannot show a changed name of a setting, a split or an encoder."""
        if result["settings"].keys() != self._kind.settings(self._config).keys():
            return False
        own = set(self._config.agent.encoder_names)
        if self._kind.name == "evaluation":
            played = set(result.get("scenarios", SPLITS))
            return (
                _are_splits(result["splits"])
                and set(result.get("by_episode", played)) == played
                and set(result.get("correlations", ()))
                == (_CORRELATIONS if "scenarios" in result else set())
            )
        if self._kind.name == "saliency":
            return own == set(result["encoders"])
        if self._kind.name == "intervention":
            returns = [result["intact"]]
            for erasure in result["erased"].values():
                returns += [erasure["splits"], *erasure["random"]]
            return all(map(_are_splits, returns))
        earlier = result.get("snapshots", {})
        return (
            names_agree(result)
            and all(step.isdecimal() for step in earlier)
            and all(own <= each.keys() for each in (result["encoders"], *earlier.values()))
        )


def names_agree(result: Measurement) -> bool:
    """Whether every part of a measurement names the same encoders, and only known metrics."""
    encoders = result["encoders"]
    by_encoder: list[Mapping[str, object]] = [*result.get("factors", {}).values()]
    if "geometry" in result or "cka" in result:
        similarity = result.get("cka", {})
        by_encoder += [result.get("geometry", {}), similarity, *similarity.values()]
    if "map" in result:
        by_encoder += [result["map"]["points"], result["map"]["variance"]]
    return (
        encoders.keys() == result["derived"].keys()
        and all(metrics.keys() <= set(METRICS) for metrics in encoders.values())
        and all(part.keys() == encoders.keys() - {OBSERVATION} for part in by_encoder)
    )


def _are_splits(returns: Mapping[str, object]) -> bool:
    return returns.keys() == set(SPLITS)


def _earlier_file(file: Path, result: Stamp) -> Path:
    name = f"{file.stem}-{settings_id(result['settings'])}-{result['step']}"
    return file.parent / _EARLIER / f"{name}-{derive_seed(0, result['version']) % 2**16:04x}.json"
