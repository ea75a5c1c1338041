"""One run's results, for a person to read."""

from math import isclose
from pathlib import Path
from typing import cast

from repscope.cli.printing import print_table
from repscope.config.experiment import describe_scale
from repscope.store.results import (
    EvaluationFile,
    SaliencyFile,
    Stamp,
)

_POOR_COMPLETENESS = 0.05


def print_evaluation(result: EvaluationFile) -> None:
    """The contents of `evaluation.json`."""
    print(f"Returns {setting(result)}\n")
    scored = "score" in result["splits"]["train"]
    heading, summaries = "split", result["splits"]
    if "scenarios" in result:
        mixed, test = result["correlations"], summaries["test"]
        if not any(isclose(each["correlation"], test["correlation"]) for each in mixed.values()):
            mixed = mixed | {"test": test}
        heading, summaries = "", {f"{n} (ρ = {s['correlation']:.3g})": s for n, s in mixed.items()}
        summaries |= result["scenarios"]
    print_table(
        [heading, "episodes", "mean return", "std", *["score"] * scored],
        [
            [name, f"{each['episodes']:,}"]
            + [
                f"{x:.3f}"
                for x in (each["mean_return"], each["std_return"], each.get("score"))
                if x is not None
            ]
            for name, each in summaries.items()
        ],
        numbers_from=1,
    )
    if "test_split" in result:
        print(f"\nThe test split has {result['test_split']}.")


def print_saliency(result: SaliencyFile, run: Path) -> None:
    """The contents of `saliency.json`."""
    print(f"Saliency {setting(result)}\n")
    entries = result["encoders"] | result["outputs"]
    print_table(
        ["", "completeness error", "on the body", "by gradient", "picture"],
        [
            [
                name,
                *map(_percent, (each["completeness_error"], each["on_body"])),
                _percent(each.get("gradient_on_body")),
                str(run / each["picture"]),
            ]
            for name, each in entries.items()
        ],
    )
    if result["body_share"] is not None:
        untrained = _percent(result.get("untrained_gradient_on_body"))
        print(f"\nThe body covers {_percent(result['body_share'])} of the image.")
        print(f"By chance, {_percent(result.get('on_body_by_chance'))} would lie on the body.")
        print(
            f"The share by gradient needs no baseline. For an untrained encoder it is {untrained}."
        )
    first = next(iter(result["encoders"].values()))
    if "moves" in first:
        print(f"With colour or shape alone: {(run / first['picture']).with_name('moves.png')}")
    if max(each["completeness_error"] for each in entries.values()) > _POOR_COMPLETENESS:
        print("\nTo lower the error, raise saliency.steps.")


def setting(result: Stamp) -> str:
    """Which weights a result is of, and at what scale."""
    parts = [f"at step {result['step']:,}", describe_scale(result["scale"], result["modified"])]
    shift = result.get("shift")
    if shift and result["step"] >= shift:
        parts[0] += (
            ", the shift (zero-shot)"
            if result["step"] == shift
            else ", after training on the test split"
        )
    source = cast(EvaluationFile, result).get("world", {}).get("video_source")
    if source:
        parts.append(f"videos: {source}")
    return "; ".join(parts)


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
