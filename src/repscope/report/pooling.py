"""Which runs may be averaged together."""

from repscope.errors import UserError
from repscope.runs.config import differences
from repscope.runs.manifest import RunName
from repscope.runs.presets import find_preset
from repscope.runs.survey import Survey


def pool(runs: list[Survey]) -> list[Survey]:
    """The runs, each once. One method's may differ only in seed, task and the task's defaults."""
    pooled: dict[RunName, Survey] = {}
    firsts: dict[object, Survey] = {}
    for run in runs:
        if run.evaluation and run.config:
            method, task, _ = run.name
            by_task = {"seed", "env.task", *find_preset(run.config.preset).task_keys}
            keys = set(run.experiment_keys())
            for group, compared in [
                ((method, task), keys - {"seed"}),
                ((method, None), keys - by_task),
                ((None, task), {"env.task"}),  # a user's file may have been edited
            ]:
                _check_alike(firsts.setdefault(group, run), run, group[0] or task, compared)
        other = pooled.setdefault(run.name, run)
        if other.folder.path.resolve() != run.folder.path.resolve() and run.evaluation:
            if other.evaluation:
                raise UserError(
                    f"{other.folder.path} and {run.folder.path} are both {run.name}, "
                    "and a seed must not count twice. Leave one out."
                )
            pooled[run.name] = run
    return list(pooled.values())


def _check_alike(first: Survey, second: Survey, group: str, compared: set[str]) -> None:
    keys = (
        {k: v for k, v in run.experiment_keys().items() if k in compared} for run in (first, second)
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
