"""Each run's results as named numbers."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from repscope.analysis.results import Measurement
from repscope.evaluation.measurement import generalisation
from repscope.evaluation.returns import means
from repscope.files import Json
from repscope.store.status import RunStatus, find_runs

_COLUMNS = ["method", "task", "seed", "state", "step", "scale", "modified", "error", "path"]


def load_runs(path: str | Path) -> pd.DataFrame:
    """A table of the runs under a folder, one row a run, whether finished or not.

    Its columns are `method`, `task`, `seed`, `state`, `step`, `scale`, `modified`, `error` and
    `path`; then `SPLIT_return`, `SPLIT_score`, `gap` and `empirical_bound`. In nats, it has
    `ENCODER_METRIC_probe`, such as `actor_inverse_probe`; `ENCODER_METRIC`, from neighbours; and
    `ENCODER_target_NAME`. Then come `ENCODER_effective_rank` and `ENCODER_dormant_share`. Scenarios
    add `reversed_return`, `A_blue_return`, `critic_factor_colour` and the like. After a shift these
    are zero-shot, and `final_test_return` is at the end. An erasure adds
    `erased_NAME_SPLIT_return`. A result that a run does not have is NaN.
    """
    rows = []
    for run in find_runs(Path(path)):
        modified = ", ".join(run.modified)
        about = (*run.name, run.state, run.step, run.scale, modified, run.error)
        described = dict(zip(_COLUMNS, (*about, str(run.folder.path)), strict=True))
        rows.append(described | {k: v for k, v in quantities(run).items() if "/" not in k})
    return pd.DataFrame(rows)


def quantities(run: RunStatus, same_data: Measurement | None = None) -> dict[str, float]:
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
            derived = information["derived"].get(encoder, {})
            found[f"{encoder}_markov"] = derived.get("markov")
            for metric, entry in {**entries, **derived}.items():
                if isinstance(entry, dict):
                    found |= _named(f"{encoder}_{metric}", entry)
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
                found |= _named(f"{encoder}_{metric}_same_data", own.get("probe") or {})
    return {name: float(value) for name, value in found.items() if isinstance(value, int | float)}


def _named(name: str, entry: Mapping[str, Any]) -> Json:
    probe = _named(f"{name}_probe", entry["probe"]) if entry.get("probe") else {}
    return {name: entry.get("nats")} | {f"{name}/{k}": v for k, v in entry.items()} | probe
