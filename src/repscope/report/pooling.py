"""Which runs may be averaged together."""

from collections.abc import Callable

from repscope.errors import UserError
from repscope.runs.config import differences
from repscope.runs.manifest import RunName
from repscope.runs.survey import Survey


def pool(runs: list[Survey]) -> list[Survey]:
    """The runs, each once. Those of one method must differ in nothing but seed and task."""
    pooled: dict[RunName, Survey] = {}
    models: dict[str, Survey] = {}
    worlds: dict[str, Survey] = {}
    for run in runs:
        if run.evaluation:
            first = models.setdefault(run.name.method, run)
            _check_alike(first, run, run.name.method, lambda key: key not in ("seed", "env.task"))
            first = worlds.setdefault(run.name.task, run)  # a user's file may have been edited
            _check_alike(first, run, run.name.task, lambda key: key == "env.task")
        other = pooled.setdefault(run.name, run)
        if other.folder.path.resolve() != run.folder.path.resolve() and run.evaluation:
            if other.evaluation:
                raise UserError(
                    f"{other.folder.path} and {run.folder.path} are both {run.name}, "
                    "and a seed must not count twice. Leave one out."
                )
            pooled[run.name] = run
    return list(pooled.values())


def _check_alike(first: Survey, second: Survey, group: str, counts: Callable[[str], bool]) -> None:
    keys = (
        {k: v for k, v in run.experiment_keys().items() if counts(k)} for run in (first, second)
    )
    if changed := differences(*keys):
        heading = (
            f"runs of {group} cannot be pooled, as their experiment keys differ. "
            "Report them apart, or as two methods of a study."
        )
        lines = [
            f"  {key}: {one} in {first.folder.path}, {other} in {second.folder.path}"
            for key, (one, other) in changed.items()
        ]
        raise UserError("\n".join([heading, *lines]))
