"""Each run's results as named numbers."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from repscope.analysis.results import Measurement
from repscope.evaluation.measurement import generalisation
from repscope.runs.health import CollapseWatch
from repscope.store.log import read_metrics
from repscope.store.results import means
from repscope.store.status import RunStatus, find_runs
from repscope.system.files import Json

_COLUMNS = ["method", "task", "seed", "state", "step", "scale", "modified", "error", "path"]


def load_runs(path: str | Path) -> pd.DataFrame:
    """A table of the runs under a folder, one row a run, whether finished or not.

    Its columns are `method`, `task`, `seed`, `state`, `step`, `scale`, `modified`, `error`, `path`
    and `collapsed`, which names any encoder that has; then `SPLIT_return`, `SPLIT_score`, `gap` and
    `empirical_bound`. In nats, it has `ENCODER_METRIC`, such as `actor_inverse`, from the probe;
    each estimator by its name, as `ENCODER_METRIC_probe` and `ENCODER_METRIC_neighbours`; and
    `ENCODER_target_NAME`. Then come `ENCODER_effective_rank` and `ENCODER_dormant_share`. Scenarios
    add `reversed_return`, `A_blue_return`, `critic_factor_colour` and the like. After a shift these
    are zero-shot, and `final_test_return` is at the end. An erasure adds
    `erased_NAME_SPLIT_return`. A result that a run does not have is NaN. Last come the keys that
    differ between runs, such as `critic.learning_rate`.
    """
    runs, rows = find_runs(Path(path)), []
    keys = [run.experiment_keys() for run in runs]
    differing = [
        key
        for key in dict.fromkeys(key for own in keys for key in own)
        if len({repr(own.get(key)) for own in keys if own}) > 1 and key not in ("seed", "env.task")
    ]
    for run in runs:
        modified = ", ".join(run.modified)
        about = (*run.name, run.state, run.step, run.scale, modified, run.error)
        described = dict(zip(_COLUMNS, (*about, str(run.folder.path)), strict=True))
        results = {k: v for k, v in quantities(run).items() if "/" not in k}
        rows.append(described | {"collapsed": ", ".join(collapsed_encoders(run))} | results)
    settings = pd.DataFrame(
        [[own.get(key) for key in differing] for own in keys], columns=differing
    )
    return pd.concat([pd.DataFrame(rows), settings], axis=1)


def load_curves(path: str | Path) -> pd.DataFrame:
    """Everything that the runs under a folder logged, one row a number.

    Its columns are `method`, `task`, `seed`, `step`, `metric` and `value`. What `--over-training`
    found of earlier weights is there too, as metrics that begin with `snapshots/`.
    """
    rows = [
        (*run.name, row["step"], metric, value)
        for run in find_runs(Path(path))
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
    history = [row for row in read_metrics(run.folder.metrics_file) if row["step"] <= last]
    return CollapseWatch(run.config.agent.encoder_names, history, advice="").collapsed


def quantities(run: RunStatus, same_data: Measurement | None = None) -> dict[str, float]:
    """Every number that a run has. Each estimate's other fields follow its name and a slash."""
    found: Json = means(run.evaluation)
    found |= {f"final_{name}": value for name, value in means(run.after_shift).items()}
    if run.saliency:
        found["body_share"] = run.saliency["body_share"]
        found["on_body_by_chance"] = run.saliency.get("on_body_by_chance")
        found["untrained_gradient_on_body"] = run.saliency.get("untrained_gradient_on_body")
        for encoder, saliency in run.saliency["encoders"].items():
            found[f"{encoder}_gradient_on_body"] = saliency.get("gradient_on_body")
            found[f"{encoder}_on_body"] = saliency["on_body"]
            found[f"{encoder}_saliency/error"] = saliency["completeness_error"]
    if (information := run.information) and run.evaluation and run.config:
        for factor, by_encoder in information.get("factors", {}).items():
            for encoder, each in by_encoder.items():
                found |= _named(name := f"{encoder}_factor_{factor}", each)
                found[f"{name}/best"] = max(each["features"])
        if "disentanglement" in information:
            for encoder, scores in information["disentanglement"]["encoders"].items():
                found |= {f"{encoder}_{key}": value for key, value in scores.items()}
        for target, probes in information.get("targets", {}).items():
            for encoder, probe in probes.items():
                found |= _named(f"{encoder}_target_{target}", probe)
        for encoder, geometry in information.get("geometry", {}).items():
            found |= {f"{encoder}_{key}": value for key, value in geometry.items()}
            found |= {f"cka/{encoder}/{k}": v for k, v in information["cka"][encoder].items()}
        for encoder, layers in information.get("layers", {}).items():
            for layer, probes in layers.items():
                found |= {f"layers/{encoder}/{layer}/{k}": v["nats"] for k, v in probes.items()}
        current = generalisation(information, run.evaluation, run.config)
        found |= {"gap": current["gap"], "empirical_bound": current["empirical_bound"]}
        found["rows/per_episode"] = information["rows_per_episode"]
        found["rows/drawn"] = information["rows"]
        optimal = {f"optimal_{name}": each for name, each in information.get("optimal", {}).items()}
        for encoder, entries in (information["encoders"] | optimal).items():
            for metric, entry in entries.items():
                found |= _named(f"{encoder}_{metric}", entry)
        for encoder, derived in information["derived"].items():
            neighbours = derived["neighbours"]
            found[f"{encoder}_markov"] = derived.get("markov")
            found[f"{encoder}_markov_neighbours"] = neighbours.get("markov")
            for metric, estimate in neighbours.items():
                if isinstance(estimate, dict):
                    found |= _named(f"{encoder}_{metric}_neighbours", estimate)
    for name, erasure in run.interventions["erased"].items() if run.interventions else ():
        assert run.interventions
        for split, returns in erasure["splits"].items():
            controls = [each[split]["mean_return"] for each in erasure["random"]]
            found[f"erased_{name}_{split}_return"] = returns["mean_return"]
            found[f"erased_{name}/intact/{split}"] = run.interventions["intact"][split][
                "mean_return"
            ]
            found[f"erased_{name}/random/{split}"] = fmean(controls) if controls else None
        found[f"erased_{name}/rank"] = erasure["rank"]
        found[f"erased_{name}/left"] = (after := erasure["probe"]["after"]) and after["nats"]
    if same_data:
        for name, entries in same_data["encoders"].items():
            method, _, encoder = name.rpartition("/")
            for metric, own in entries.items() if method == run.name.method else ():
                found |= _named(f"{encoder}_{metric}_same_data", own["probe"] or {})
    return {name: float(value) for name, value in found.items() if isinstance(value, int | float)}


def _named(name: str, entry: Mapping[str, Any]) -> Json:
    """An entry's nats under `name`, and those of each of its estimators under a suffix."""
    found = {name: entry.get("nats")} | {f"{name}/{key}": value for key, value in entry.items()}
    for estimator in ("probe", "neighbours"):
        if entry.get(estimator):
            found |= _named(f"{name}_{estimator}", entry[estimator])
    return found
