"""Putting the results of agents that were trained elsewhere where a report finds them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, SupportsFloat

from repscope.errors import UserError
from repscope.report.data.measures import REFERENCES, ROLES, SUBJECTS, Measure
from repscope.report.data.tidy import measured_numbers
from repscope.store.manifest import RunName
from repscope.store.outside_results import OutsideRow, add_rows

_RESERVED = (*SUBJECTS, "markov", "score", "mean_return", "gap", "gap_return", "gap_score")


def save_result(
    folder: str | Path,
    result: Mapping[str, Any] | None = None,
    *,
    seed: int,
    method: str | None = None,
    task: str = "task",
    step: int = 0,
    values: Mapping[str, SupportsFloat] | None = None,
) -> None:
    """Add what was measured of an outside agent to a folder, for `write_report` and `load_runs`.

    Call it once for each method and seed. More calls, at other steps, give curves over training.
    A number that was saved before, for the same step, is replaced.

    Args:
        folder: Any folder. It may be a study's, if the methods have other names.
        result: What `measure`, `measure_agent` or `compare` gave.
        seed: That of the agent's training.
        method: Leave it out for a result of `compare`, and name the encoders `METHOD/NETWORK`.
        task: What the agent was trained on.
        step: How long it had trained.
        values: Numbers of your own, such as `{"test_return": 480, "critic/loss": 0.1}`. A name
            that ends in `return` or `reward` is compared task by task. `test_score` and
            `train_score` are for returns that you have put on a scale where 1 is the best.

    Examples:
        >>> repscope.save_result("runs/mine", method="dqn", seed=0, values={"test_return": 480})
        >>> repscope.load_runs("runs/mine")["test_return"].tolist()
        [480.0]
    """
    if result is not None and not (isinstance(result, Mapping) and "derived" in result):
        raise UserError("result must be what measure, measure_agent or compare gave.")
    numbers = {
        measure: float(value)
        for measure, value in (measured_numbers(result) if result else ())
        if isinstance(value, int | float)
    }
    if values and method is None:
        raise UserError("values are of one method, so name it, as in method='ppo'.")
    networks = {*ROLES, "shared", *(measure.network for measure in numbers if measure.network)}
    for name, value in (values or {}).items():
        network, _, rest = name.partition("/")
        measure = Measure(rest, network) if rest and network in networks else Measure(name)
        if measure.name in _RESERVED or measure.name.startswith("relative_"):
            raise UserError(
                f"in a report, {measure.name} has a meaning of its own. Give your value another "
                "name. The mean return of an evaluation is test_return or train_return."
            )
        if not (isinstance(value, SupportsFloat) and math.isfinite(value)):
            raise UserError(f"the value of {name} must be a finite number, not {value!r}.")
        numbers[measure] = float(value)
    if not numbers:
        raise UserError("there is nothing to save. Give a result, or values.")
    for owner, own in ({method: numbers} if method else _by_method(numbers)).items():
        rows = [
            OutsideRow(step=step, network=key.network, layer=key.layer, measure=key.name, value=v)
            for key, v in own.items()
        ]
        add_rows(Path(folder), RunName(owner, task, seed), rows)


def _by_method(numbers: dict[Measure, float]) -> dict[str, dict[Measure, float]]:
    """The numbers of encoders that are called METHOD/NETWORK. All methods get the references'."""
    common = {key: value for key, value in numbers.items() if key.network in ("", *REFERENCES)}
    found: dict[str, dict[Measure, float]] = {}
    for key, value in numbers.items():
        method, _, network = key.network.rpartition("/")
        if method:
            name = key.name.replace(f"cka/{method}/", "cka/")
            found.setdefault(method, dict(common))[Measure(name, network, key.layer)] = value
        elif key not in common:
            raise UserError(
                f"the encoder {key.network} is of no method. Give method=, or call each encoder "
                "METHOD/NETWORK, such as ppo/actor."
            )
    return found
