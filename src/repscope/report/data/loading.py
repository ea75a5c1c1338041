"""The runs under a folder, as pandas tables for a user's own analysis."""

from pathlib import Path

import pandas as pd

from repscope.report.data.tidy import results_of, series_of, tidy_table
from repscope.runs.health import CollapseWatch
from repscope.store.outside_results import OutsideRun, own_and_outside_runs
from repscope.store.status import RunStatus

_COLUMNS = ["method", "task", "seed", "state", "step", "scale", "modified", "error", "path"]


def load_runs(path: str | Path, *, tidy: bool = False) -> pd.DataFrame:
    """A table of the runs under a folder, whether finished or not, or of those in a `tidy.csv`.

    With `tidy=True` it has one row for each number: every return, probe, geometry figure and logged
    value. Its columns are `method`, `task`, `seed`, `step`, `network`, `layer`, `measure`, `value`
    and `source`, which is `result`, `snapshot` or `log`. A report is made from this table.

    Otherwise it has one row for each run, with its results side by side.
    Its columns are `method`, `task`, `seed`, `state`, `step`, `scale`, `modified`, `error`, `path`
    and `collapsed`, which names any encoder that has; then `SPLIT_return`, `SPLIT_score`, `gap` and
    `empirical_bound`. In nats, it has `ENCODER_METRIC`, such as `actor_inverse`, from the probe;
    each estimator by its name, as `ENCODER_METRIC_probe` and `ENCODER_METRIC_neighbours`; and
    `ENCODER_target_NAME`. Then come `ENCODER_effective_rank` and `ENCODER_dormant_share`. Scenarios
    add `reversed_return`, `A_blue_return`, `critic_factor_colour` and the like. After a shift these
    are zero-shot, and `final_test_return` is at the end. An erasure adds
    `erased_NAME_SPLIT_return`. A result that a run does not have is NaN. Last come the keys that
    differ between runs, such as `critic.learning_rate`.

    Examples:
        >>> run = repscope.train("assembly", out="runs/first", scale="smoke")
        >>> repscope.load_runs("runs")[["method", "task", "seed"]].values.tolist()
        [['ppo-shared', 'assembly', 0]]
    """
    runs = own_and_outside_runs(Path(path))
    if tidy:
        table = tidy_table(runs)
        return table.astype(dict.fromkeys(table.select_dtypes("category").columns, str))
    keys = [run.experiment_keys() for run in runs]
    differing = [
        key
        for key in dict.fromkeys(key for own in keys for key in own)
        if len({repr(own.get(key)) for own in keys if own}) > 1 and key not in ("seed", "env.task")
    ]
    settings = [[own.get(key) for key in differing] for own in keys]
    tables = pd.DataFrame(map(_row_of, runs)), pd.DataFrame(settings, columns=differing)
    return pd.concat(tables, axis=1)


def _row_of(run: RunStatus) -> dict[str, object]:
    about = (*run.name, run.state, run.step, run.scale, ", ".join(run.modified), run.error)
    row: dict[str, object] = dict(zip(_COLUMNS, (*about, str(run.folder.path)), strict=True))
    row["collapsed"] = ", ".join(collapsed_encoders(run))
    found = series_of(run) if isinstance(run, OutsideRun) else results_of(run)
    for source, measure, _, values in found:
        if source == "result" and not measure.layer and "/" not in measure.name:
            row[str(measure).replace("/", "_")] = values[0]
    return row


def load_curves(path: str | Path) -> pd.DataFrame:
    """Everything that the runs under a folder logged, under the names that their logs have.

    Its columns are `method`, `task`, `seed`, `step`, `metric` and `value`. What `--over-training`
    found of earlier weights is there too, as metrics that begin with `snapshots/`.

    Examples:
        >>> run = repscope.train("assembly", out="runs/first", scale="smoke")
        >>> curves = repscope.load_curves("runs")
        >>> curves.query("metric == 'entropy'")["step"].tolist()
        [128, 256]
    """
    rows = [
        (*run.name, row["step"], metric, value)
        for run in own_and_outside_runs(Path(path))
        if run.config
        for row in run.log()
        for metric, value in row.items()
        if metric != "step"
    ]
    return pd.DataFrame(rows, columns=[*_COLUMNS[:3], "step", "metric", "value"])


def collapsed_encoders(run: RunStatus) -> list[str]:
    """Those of a run's encoders that had collapsed by the step of its results, going by its log."""
    if not run.config:
        return []
    last = run.config.result_step
    history = [row for row in run.metrics if row["step"] <= last]
    return CollapseWatch(run.config.agent.encoder_names, history, advice="").collapsed
