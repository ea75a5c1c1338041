"""Each run's results as named numbers."""

from pathlib import Path

import pandas as pd

from repscope.evaluation.measurement import generalisation
from repscope.evaluation.returns import means
from repscope.files import Json
from repscope.store.status import RunStatus, find_runs

_COLUMNS = ["method", "task", "seed", "state", "step", "scale", "modified", "error", "path"]


def load_runs(path: str | Path) -> pd.DataFrame:
    """A table of the runs under a folder, one row a run, whether finished or not.

    Its columns are `method`, `task`, `seed`, `state`, `step`, `scale`, `modified`, `error` and
    `path`; then `SPLIT_return`, `SPLIT_score`, `gap`, `empirical_bound`, and `ENCODER_METRIC` in
    nats, such as `actor_inverse`. Scenarios add `reversed_return`, `A_blue_return`,
    `critic_factor_colour` and the like. After a shift these are zero-shot, and `final_test_return`
    is at the end. A result that a run does not have is NaN.
    """
    rows = []
    for run in find_runs(Path(path)):
        modified = ", ".join(run.modified)
        about = (*run.name, run.state, run.step, run.scale, modified, run.error)
        described = dict(zip(_COLUMNS, (*about, str(run.folder.path)), strict=True))
        rows.append(described | {k: v for k, v in quantities(run).items() if "/" not in k})
    return pd.DataFrame(rows)


def quantities(run: RunStatus) -> dict[str, float]:
    """Every number that a run has. Each estimate's other fields follow its name and a slash."""
    found: Json = means(run.evaluation)
    found |= {f"final_{name}": value for name, value in means(run.after_shift).items()}
    if run.saliency:
        found["body_share"] = run.saliency["body_share"]
        for encoder, saliency in run.saliency["encoders"].items():
            found[f"{encoder}_on_body"] = saliency["on_body"]
            found[f"{encoder}_saliency/error"] = saliency["completeness_error"]
    if (information := run.information) and run.evaluation and run.config:
        for factor, by_encoder in information.get("factors", {}).items():
            for encoder, each in by_encoder.items():
                found[name := f"{encoder}_factor_{factor}"] = each["nats"]
                found |= {f"{name}/{k}": v for k, v in each.items() if not isinstance(v, list)}
                found[f"{name}/best"] = max(each["features"])
        current = generalisation(information, run.evaluation, run.config)
        found |= {"gap": current["gap"], "empirical_bound": current["empirical_bound"]}
        found["rows/per_episode"] = information["rows_per_episode"]
        found["rows/drawn"] = information["rows"]
        optimal = {f"optimal_{name}": each for name, each in information.get("optimal", {}).items()}
        for encoder, entries in (information["encoders"] | optimal).items():
            derived = information["derived"].get(encoder, {})
            found[f"{encoder}_markov"] = derived.get("markov")
            for metric, entry in {**entries, **derived}.items():
                if isinstance(entry, dict):
                    found[f"{encoder}_{metric}"] = entry["nats"]
                    found |= {f"{encoder}_{metric}/{key}": value for key, value in entry.items()}
    return {name: float(value) for name, value in found.items() if value is not None}
