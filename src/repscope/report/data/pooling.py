"""Which runs may be averaged together."""

from repscope.config.building import differences
from repscope.config.experiment import task_keys
from repscope.errors import UserError
from repscope.store.manifest import RunName
from repscope.store.status import RunStatus


def pool(runs: list[RunStatus]) -> list[RunStatus]:
    """The runs, each once. One method's may differ only in seed, task and the task's defaults."""
    pooled: dict[RunName, RunStatus] = {}
    firsts: dict[object, RunStatus] = {}
    for run in runs:
        _check_same_origin(firsts.setdefault(run.name.method, run), run)
        if run.evaluation and run.config:
            method, task, _ = run.name
            by_task = {"seed", "env.task", *task_keys(run.config)}
            _check_alike(firsts.setdefault((method, task), run), run, method, free={"seed"})
            _check_alike(firsts.setdefault((method, None), run), run, method, free=by_task)
            first = firsts.setdefault((None, task), run)  # a user's file may have been edited
            _check_alike(
                first,
                run,
                task,
                free={*first.experiment_keys(), *run.experiment_keys()} - {"env.task"},
            )
        other = pooled.setdefault(run.name, run)
        if other.folder.path.resolve() != run.folder.path.resolve() and run.has_results:
            if other.has_results:
                raise UserError(
                    f"{other.folder.path} and {run.folder.path} are both {run.name}, "
                    "and a seed must not count twice. Leave one out."
                )
            pooled[run.name] = run
    return list(pooled.values())


def _check_same_origin(first: RunStatus, second: RunStatus) -> None:
    """Saved numbers come without their settings, so nothing shows that they are of one method."""
    if type(first) is not type(second):
        raise UserError(
            f"{first.folder.path} and {second.folder.path} both have a method called "
            f"{first.name.method}, and they may not be the same one. Give yours another name."
        )


def _check_alike(first: RunStatus, second: RunStatus, group: str, *, free: set[str]) -> None:
    """A key that only one of them has is a difference too."""
    keys = (
        {k: v for k, v in run.experiment_keys().items() if k not in free} for run in (first, second)
    )
    changed = differences(*keys)
    if changed:
        heading = (
            f"runs of {group} cannot be pooled, as their experiment keys differ. "
            "Report them apart, or as two methods of a study."
        )
        lines = [
            f"  {key}: {one} in {first.folder.path}, {other} in {second.folder.path}"
            for key, (one, other) in changed.items()
        ]
        raise UserError("\n".join([heading, *lines]))
