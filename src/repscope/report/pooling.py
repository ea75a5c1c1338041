"""Which runs may be averaged together."""

from repscope.errors import UserError
from repscope.runs.config import differences
from repscope.runs.manifest import RunName
from repscope.runs.survey import Survey


def pool(runs: list[Survey]) -> list[Survey]:
    """The runs, each once. Those of one method must differ in nothing but seed and task."""
    pooled: dict[RunName, Survey] = {}
    models: dict[str, Survey] = {}
    for run in runs:
        if run.evaluation:
            _check_alike(models.setdefault(run.name.method, run), run)
        other = pooled.setdefault(run.name, run)
        if other.folder.path.resolve() != run.folder.path.resolve() and run.evaluation:
            if other.evaluation:
                raise UserError(
                    f"{other.folder.path} and {run.folder.path} are both {run.name}, "
                    "and a seed must not count twice. Leave one out."
                )
            pooled[run.name] = run
    return list(pooled.values())


def _check_alike(first: Survey, second: Survey) -> None:
    keys = first.experiment_keys()
    free = {key: keys[key] for key in ("seed", "env.task")}
    if changed := differences(keys, second.experiment_keys() | free):
        heading = (
            f"runs of {first.name.method} cannot be pooled, as their experiment keys differ. "
            "Report them apart, or as two methods of a study."
        )
        lines = [
            f"  {key}: {one} in {first.folder.path}, {other} in {second.folder.path}"
            for key, (one, other) in changed.items()
        ]
        raise UserError("\n".join([heading, *lines]))
