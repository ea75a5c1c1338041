"""One run's results, for a person to read."""

from dataclasses import asdict
from math import isclose
from pathlib import Path
from typing import cast

from repscope.analysis.estimators.mutual_information import Estimate
from repscope.analysis.metrics import METRICS, QUANTITIES
from repscope.analysis.results import EstimateFields
from repscope.cli.printing import print_table
from repscope.config.experiment import describe_scale
from repscope.report.sections.glossary import FLAGS
from repscope.store.results import (
    EvaluationFile,
    InformationFile,
    SaliencyFile,
    Stamp,
)

_POOR_COMPLETENESS = 0.05


def print_evaluation(result: EvaluationFile) -> None:
    """The contents of `evaluation.json`."""
    print(f"Returns {_setting(result)}\n")
    scored = "score" in result["splits"]["train"]
    heading, summaries = "levels", result["splits"]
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


def print_information(result: InformationFile) -> None:
    """The contents of `information.json`."""
    print(f"Information in nats {_setting(result)}")
    print(f"{result['rows']:,} rows, {result['rows_per_episode']:.1f} an episode\n")
    optimal = {f"optimal {name}": each for name, each in result.get("optimal", {}).items()}
    encoders = result["encoders"] | optimal
    print_table(
        ["encoder", *(f"{metric}\n{QUANTITIES[metric]}" for metric in METRICS)],
        [[name, *(_cell(each.get(m)) for m in METRICS)] for name, each in encoders.items()],
    )
    factors = result.get("factors", {})
    if factors:
        print(
            "\nFactors. Gathered is the best three features' share of all features' information.\n"
        )
        print_table(
            ["factor", "encoder", "rows", "I(Z; factor)", "best feature", "gathered"],
            [
                [
                    factor,
                    name,
                    f"{entry['rows']:,}",
                    _cell(entry),
                    _number(max(entry["features"])),
                    _number(entry["gathered"]),
                ]
                for factor, each in factors.items()
                for name, entry in each.items()
            ],
        )
    entries: list[EstimateFields] = [entry for each in encoders.values() for entry in each.values()]
    entries += [entry for each in factors.values() for entry in each.values()]
    print()
    for flag, (mark, meaning) in FLAGS.items():
        if any(entry.get(flag) for entry in entries):
            print(f"[{mark}] {meaning}")
    print("\nDerived. C is the share of the observation's information that is kept.\n")
    print_table(
        ["encoder", *(f"C {m}" for m in METRICS), "Markov", "I(Z;V|L)", "I(Z;Z′|L)"],
        [
            [
                name,
                *(
                    _number(e["compression"] if (e := encoders[name].get(m)) else None)
                    for m in METRICS
                ),
                _number(derived.get("markov")),
                *(
                    _number(each["nats"] if each else None)
                    for each in (
                        derived.get("value_given_level"),
                        derived.get("forward_given_level"),
                    )
                ),
            ]
            for name, derived in result["derived"].items()
        ],
        numbers_from=1,
    )
    gap, bound = map(
        _number, (result["generalisation"]["gap"], result["generalisation"]["empirical_bound"])
    )
    print(f"\nTraining less test return: {gap}. Its empirical bound: {bound}.")
    for note in result["notes"]:
        print(note)


def print_saliency(result: SaliencyFile, run: Path) -> None:
    """The contents of `saliency.json`."""
    print(f"Saliency {_setting(result)}\n")
    entries = result["encoders"] | result["outputs"]
    print_table(
        ["", "completeness error", "on the body", "picture"],
        [
            [
                name,
                *map(_percent, (each["completeness_error"], each["on_body"])),
                str(run / each["picture"]),
            ]
            for name, each in entries.items()
        ],
    )
    if result["body_share"] is not None:
        print(f"\nThe body covers {_percent(result['body_share'])} of the image.")
    if max(each["completeness_error"] for each in entries.values()) > _POOR_COMPLETENESS:
        print("\nTo lower the error, raise saliency.steps.")


def print_estimate(name: str, estimate: Estimate) -> None:
    """One estimate, with what is needed to read it."""
    print(f"{name} = {estimate.nats:.3f} nats, from {estimate.rows:,} rows")
    if estimate.shuffled is not None:
        std = estimate.shuffled_deviation
        spread = "" if std is None else f" ± {std:.3f}"
        print(f"shuffled: {estimate.shuffled:.3f}{spread}")
    if estimate.ceiling is not None:
        print(f"ceiling: {estimate.ceiling:.3f}")
    if estimate.dropped:
        print(f"dropped: {estimate.dropped:,} rows, each the only one with its label")
    for flag, (_, meaning) in FLAGS.items():
        if asdict(estimate)[flag]:
            print(meaning)


def _setting(result: Stamp) -> str:
    parts = [f"at step {result['step']:,}", describe_scale(result["scale"], result["modified"])]
    if (shift := result.get("shift")) and result["step"] >= shift:
        parts[0] += (
            ", the shift (zero-shot)"
            if result["step"] == shift
            else ", after training on the test split"
        )
    if source := cast(EvaluationFile, result).get("world", {}).get("video_source"):
        parts.append(f"videos: {source}")
    return "; ".join(parts)


def _cell(entry: EstimateFields | None) -> str:
    if entry is None:
        return "n/a"
    marks = "".join(mark for flag, (mark, _) in FLAGS.items() if entry.get(flag))
    return _number(entry["nats"]) + (f" [{marks}]" if marks else "")


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.2f}"
