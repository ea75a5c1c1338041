"""Each run's results as named numbers."""

from pathlib import Path
from typing import Any

import pandas as pd

from repscope.runs.evaluation import means
from repscope.runs.measurement import generalisation
from repscope.runs.survey import Survey, survey

_COLUMNS = ["method", "task", "seed", "state", "step", "scale", "modified", "error", "path"]


def load_runs(path: str | Path) -> pd.DataFrame:
    """A table of the runs under a folder, one row a run, whether finished or not.

    Its columns are `method`, `task`, `seed`, `state`, `step`, `scale`, `modified`, `error` and
    `path`; then `SPLIT_return`, `SPLIT_score`, `gap`, `empirical_bound`, and `ENCODER_METRIC` in
    nats, such as `actor_inverse`. Worlds with scenarios add `reversed_return`, `A_blue_return`,
    `critic_factor_colour` and the like. After a shift these are zero-shot, and `final_test_return`
    is at the end. A result that a run does not have is NaN.
    """
    rows = []
    for run in survey(Path(path)):
        modified = ", ".join(run.modified)
        about = (*run.name, run.state, run.step, run.record.get("scale"), modified, run.error)
        described = dict(zip(_COLUMNS, (*about, str(run.folder.path)), strict=True))
        rows.append(described | {k: v for k, v in quantities(run).items() if "/" not in k})
    return pd.DataFrame(rows)


def quantities(run: Survey) -> dict[str, float]:
    """Every number that a run has. Each estimate's other fields follow its name and a slash."""
    found: dict[str, Any] = means(run.evaluation)
    found |= {f"final_{name}": value for name, value in means(run.after_shift).items()}
    for encoder, entry in run.saliency.get("encoders", {}).items():
        found["body_share"] = run.saliency["body_share"]
        found[f"{encoder}_on_body"] = entry["on_body"]
        found[f"{encoder}_saliency/error"] = entry["completeness_error"]
    for factor, entries in run.information.get("factors", {}).items():
        for encoder, entry in entries.items():
            found[name := f"{encoder}_factor_{factor}"] = entry["nats"]
            found |= {f"{name}/{k}": v for k, v in entry.items() if not isinstance(v, list)}
            found[f"{name}/best"] = max(entry["features"])
    if (information := run.information) and run.evaluation and run.config:
        current = generalisation(information, run.evaluation, run.config)
        found |= {key: current[key] for key in ("gap", "empirical_bound")}
        found["rows/per_episode"] = information["rows_per_episode"]
        found["rows/drawn"] = information["rows"]
        optimal = {f"optimal_{name}": each for name, each in information.get("optimal", {}).items()}
        for encoder, entries in (information["encoders"] | optimal).items():
            derived = information["derived"].get(encoder, {})
            found[f"{encoder}_markov"] = derived.get("markov")
            for metric, entry in (entries | derived).items():
                if isinstance(entry, dict):
                    found[f"{encoder}_{metric}"] = entry["nats"]
                    found |= {f"{encoder}_{metric}/{key}": value for key, value in entry.items()}
    return {name: float(value) for name, value in found.items() if value is not None}
