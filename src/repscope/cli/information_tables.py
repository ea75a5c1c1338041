"""What encoders hold, for a person to read. The probes come first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import TypeVar

from repscope.analysis.estimators.mutual_information import Estimate
from repscope.analysis.measuring.measurer import METRICS, QUANTITIES
from repscope.analysis.probes.probe import Probe
from repscope.analysis.results import (
    EstimateFields,
    Measurement,
    Metrics,
    NeighbourEntry,
    ProbeFields,
)
from repscope.cli.printing import print_table
from repscope.cli.tables import setting
from repscope.envs.contract import SPLITS
from repscope.report.data.measures import FLAGS
from repscope.store.results import ComparisonResult, InformationFile, InterventionFile

T = TypeVar("T")

_HEADER = [f"{metric}\n{QUANTITIES[metric]}" for metric in METRICS]


def print_information(result: InformationFile) -> None:
    """The contents of `information.json`."""
    print(f"Information in nats {setting(result)}")
    optimal = {f"optimal {name}": each for name, each in result.get("optimal", {}).items()}
    _print_measurement(result, result["encoders"] | optimal)
    _print_derived(result)
    gap, bound = result["generalisation"]["gap"], result["generalisation"]["empirical_bound"]
    print(f"\nThe generalisation gap, or training return less test return, is {_number(gap)}.")
    if bound is not None:
        print(
            f"From the actor's information about the level, Garcin et al. bound it by {bound:.2f}."
        )
    for note in result["notes"]:
        print(note)


def print_saved_steps(result: Measurement) -> None:
    """What `measure` gives for a file."""
    print("Information in nats")
    _print_measurement(result, result["encoders"])
    for note in result["notes"]:
        print(note)


def print_comparison(result: ComparisonResult) -> None:
    """What `compare` gives."""
    steps = ", ".join(f"{name} at step {step:,}" for name, step in result["steps"].items())
    print(f"Information in nats, on the same observations: {steps}")
    _print_measurement(result, result["encoders"])
    for note in result["notes"]:
        print(note)


def print_intervention(result: InterventionFile) -> None:
    """What `intervene` gives."""
    ((name, erasure),) = result["erased"].items()
    print(f"Erasing {name} {setting(result)}\n")
    agents = {"intact": result["intact"], f"{name} erased": erasure["splits"]}
    agents |= {f"random subspace {i}": each for i, each in enumerate(erasure["random"], 1)}
    columns = [
        (s, key) for key in ("mean_return", "score") for s in SPLITS if key in agents["intact"][s]
    ]
    print_table(
        ["", *(f"{split} {key.removeprefix('mean_')}" for split, key in columns)],
        [
            [k, *(f"{dict(v[split])[key]:z.3f}" for split, key in columns)]
            for k, v in agents.items()
        ],
        numbers_from=1,
    )
    print(
        f"\nEach erasure removes {erasure['rank']} of the latent's {erasure['directions']} "
        "directions."
    )
    probes = erasure["probe"]
    for when, probe in (("Before", probes["before"]), ("After", probes["after"])):
        linear = f", a linear one {probe['linear']:z.2f}" if probe else ""
        print(f"{when}, a probe reads {_probe(probe)} nats of {name}{linear}.")
    for note in erasure["notes"]:
        print(note)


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
        print(f"dropped: {estimate.dropped:,} rows, each without a neighbour of its label")
    if estimate.ranked:
        print("ranked: a variable has heavy tails, so its ranks were measured")
    for flag, (_, meaning) in FLAGS.items():
        if asdict(estimate)[flag]:
            print(meaning)


def print_probe(name: str, probe: Probe) -> None:
    """One probe, with what is needed to read it."""
    print(f"{name} ≥ {probe.nats:z.3f} nats, 95% interval [{probe.low:z.3f}, {probe.high:z.3f}]")
    print(f"from {probe.rows:,} rows in {probe.groups:,} groups, by the {probe.model} model")
    print(f"linear: {probe.linear:z.3f}\nceiling: {probe.ceiling:z.3f}")
    quoted = _quoted(probe.accuracy, probe.chance, probe.r2)
    if quoted:
        print(quoted)
    if probe.no_information:
        print("no information found: the interval reaches 0")
    if probe.saturated:
        print(FLAGS["saturated"][1])
    if probe.serial_rows:
        print(FLAGS["serial_rows"][1])


def _print_measurement(result: Measurement, encoders: Metrics) -> None:
    rows, of_each = result["rows"], result["rows_per_episode"]
    print(f"A sample of {rows:,} steps was measured, with {of_each:.1f} from each of its episodes.")
    title = (
        "Probes: what a small model can read from each latent in episodes that it never saw, ± "
        "its 95% interval. This is a lower bound."
    )
    _by_metric(title, encoders, lambda entry: _probe(entry["probe"]))
    title = (
        "Neighbours: the estimate of Garcin et al., for comparing with their paper. It also "
        "credits a latent for merely recognising an episode. The number after the slash does not."
    )
    _by_metric(title, encoders, lambda entry: _neighbours(entry["neighbours"]))
    factors = [(k, *each) for k, by in result.get("factors", {}).items() for each in by.items()]
    _table(
        "Factors. The last column is the share of the information that the best three features "
        "hold.",
        ["factor", "encoder", "rows", "probe", "neighbours", "best feature", "gathered"],
        (
            [factor, name, f"{e['neighbours']['rows']:,}"]
            + [_probe(e["probe"]), _estimate(e["neighbours"])]
            + [_number(each) for each in (max(e["features"]), e["gathered"])]
            for factor, name, e in factors
        ),
    )
    entries: list[EstimateFields] = [entry["neighbours"] for *_, entry in factors]
    entries += [entry["neighbours"] for each in encoders.values() for entry in each.values()]
    flags = [flag for flag in FLAGS if any(entry.get(flag) for entry in entries)]
    if flags:
        print("".join("\n[{}] {}".format(*FLAGS[flag]) for flag in flags))
    _table(
        "Targets, by probes.",
        ["target", "encoder", "nats", ""],
        (
            [target, name, _probe(e), _quoted(e["accuracy"], e["chance"], e["r2"])]
            for target, by_encoder in result.get("targets", {}).items()
            for name, e in by_encoder.items()
        ),
    )
    by_lag = [(k, *each) for k, by in result.get("lags", {}).items() for each in by.items()]
    lags = sorted({lag for *_, probes in by_lag for lag in probes}, key=int)
    _table(
        "Targets as they were some steps earlier, by probes.",
        ["target", "encoder", *(f"lag {lag}" for lag in lags)],
        ([k, name, *(_probe(probes.get(lag)) for lag in lags)] for k, name, probes in by_lag),
    )
    layers = {f"{k}: {n}": v for k, by in result.get("layers", {}).items() for n, v in by.items()}
    _by_metric("Layers, by linear probes.", layers, _probe)
    geometry = result.get("geometry", {})
    _table(
        "Geometry. The numbered columns are the similarity (CKA) to the encoder of that number.",
        ["", "encoder", "effective rank", "dormant", *map(str, range(1, len(geometry) + 1))],
        (
            [str(number), name, f"{e['effective_rank']:.1f}", f"{e['dormant_share']:.0%}"]
            + [_number(result["cka"][name][other]) for other in geometry]
            for number, (name, e) in enumerate(geometry.items(), 1)
        ),
    )


def _print_derived(result: Measurement) -> None:
    rows = []
    for name, derived in result["derived"].items():
        entries = result["encoders"][name]
        kept = [entries[each]["compression"] if each in entries else None for each in METRICS]
        neighbours = derived["neighbours"]
        within = neighbours.get("value_given_level"), neighbours.get("forward_given_level")
        numbers = *kept, derived.get("markov"), *(each["nats"] if each else None for each in within)
        rows.append([name, *map(_number, numbers)])
    title = (
        "Derived figures. C is the share of the observation's information that the latent keeps, "
        "and Markov is inverse + forward. The last two columns are nearest-neighbour estimates of "
        "what remains once the level L is known."
    )
    _table(
        title, ["encoder", *(f"C {m}" for m in METRICS), "Markov", "I(Z;V|L)", "I(Z;Z′|L)"], rows
    )


def _by_metric(title: str, rows: Mapping[str, Mapping[str, T]], cell: Callable[[T], str]) -> None:
    cells = ([k, *(cell(v[m]) if m in v else "n/a" for m in METRICS)] for k, v in rows.items())
    _table(title, ["encoder", *_HEADER], cells)


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    rows = list(rows)
    if rows:
        print(f"\n{title}\n")
        print_table(header, rows)


def _probe(entry: ProbeFields | None) -> str:
    if not entry:
        return "n/a"
    mark = f" (by {entry['held_out_by']})" if "held_out_by" in entry else ""
    if entry["saturated"]:
        mark += " (saturated)"
    return f"{entry['nats']:z.2f} ± {entry['nats'] - entry['low']:.2f}{mark}"


def _quoted(accuracy: float | None, chance: float | None, r2: float | None) -> str:
    if accuracy is not None:
        return f"accuracy {accuracy:.1%}, against {chance:.1%} by chance"
    return "" if r2 is None else f"R² {r2:z.2f}"


def _neighbours(entry: NeighbourEntry) -> str:
    return f"{_estimate(entry)} / {_number(entry['across_episodes'])}"


def _estimate(entry: EstimateFields) -> str:
    marks = "".join(mark for flag, (mark, _) in FLAGS.items() if entry.get(flag))
    return _number(entry["nats"]) + (f" [{marks}]" if marks else "")


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.2f}"
