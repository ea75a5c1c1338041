"""What the methods' settings say of an experiment's design: what is tested against what."""

import re
from collections.abc import Mapping

from repscope.components.dotted import Keys
from repscope.store.manifest import SweptPoint
from repscope.store.status import RunStatus

_ARCHITECTURE = re.compile(
    r"agent\.(encoder|width|initialisation|per_frame|memory.*|convolutions|channels|latent_size"
    r"|hidden_size|critic_only|early_action|normalise_observations)"
    r"|(actor|critic)\.(activation|layer_norm|encoder_(width|depth|options.*))"
)
_UNMEASURED = ("env.test_", "env.num_envs")
"""The start of keys that leave the measured rows alone."""
_CORRELATIONS = ("env.correlation", "env.test_correlation")


def method_keys(runs: list[RunStatus]) -> Keys:
    """One method's experiment keys, but for seed and task. One that varies lists its tasks."""
    one_each = {run.name.task: run for run in runs}
    by_task = {task: run.experiment_keys() for task, run in one_each.items()}
    keys = dict(next(iter(by_task.values())))
    for key, value in keys.items():
        if any(own.get(key) != value for own in by_task.values()):
            keys[key] = ", ".join(f"{own.get(key)} on {task}" for task, own in by_task.items())
    return {key: value for key, value in keys.items() if key not in ("seed", "env.task")}


def baselines(
    baseline: str, keys: Mapping[str, Keys], sweeps: Mapping[str, SweptPoint]
) -> dict[str, str]:
    """What each method is tested against.

    That is the baseline's agent, at the method's own correlations and swept values if the study has
    it there too, as a test across those would mislead. The baseline's own points are tested against
    its first.
    """
    if baseline not in keys:
        return {}
    swept = sweeps[baseline]["method"] if baseline in sweeps else None
    points = [method for method in keys if method in sweeps and sweeps[method]["method"] == swept]
    found = {}
    for method, own in keys.items():
        at_same_values = [
            point
            for point in points
            if method not in points and _has_values_of(own, keys[point], sweeps[point])
        ]
        wanted = keys[baseline] | {key: own[key] for key in _CORRELATIONS if key in own}
        twins = [other for other in (baseline, *keys) if keys[other] == wanted]
        found[method] = [*at_same_values, *twins, baseline][0]
    return {method: base for method, base in found.items() if base != method}


def _has_values_of(own: Keys, theirs: Keys, point: SweptPoint) -> bool:
    swept = tuple(f"{key}." for key in point["values"])
    chosen = {key: value for key, value in theirs.items() if f"{key}.".startswith(swept)}
    return all(own.get(key, value) == value for key, value in chosen.items())


def one_of_each_kind(reference: str, keys: Mapping[str, Keys]) -> list[str]:
    """The methods whose references are shown.

    There is one for each environment; and for `untrained`, one for each architecture too. Of an
    outside agent neither is known, so each has its own.
    """
    firsts: dict[str, str] = {}
    for method, own in keys.items():
        kind = {
            key: value
            for key, value in own.items()
            if (reference == "untrained" and _ARCHITECTURE.fullmatch(key))
            or (key.startswith("env.") and not key.startswith(_UNMEASURED))
        }
        firsts.setdefault(str(sorted(kind.items())) if own else method, method)
    return list(firsts.values())
