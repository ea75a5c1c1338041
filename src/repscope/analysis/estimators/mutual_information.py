"""Mutual information between arrays, with what is needed to read it."""

from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.arrays import as_array
from repscope.analysis.estimators.ksg import estimate, usable_rows
from repscope.analysis.estimators.variables import Labels, Points, Variable
from repscope.analysis.results import EstimateFields
from repscope.errors import UserError
from repscope.progress import progress
from repscope.settings import MOST_ROWS

_STDS = 3
_SATURATION = 0.95


class TooFewRowsError(UserError):
    """There are not enough rows for any to have its neighbours."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """An estimate of mutual information. Made by `mutual_information`."""

    nats: float
    """The estimate. It is not clipped, so it can fall a little below 0."""
    shuffled: float | None
    """Its mean over shuffles of Y: what no information reads as. None without shuffles."""
    shuffled_deviation: float | None
    """The std over those shuffles. None with fewer than two."""
    ceiling: float | None
    """The most that these rows could show. None given a continuous variable."""
    rows: int
    """The rows used."""
    dropped: int
    """The rows left out, as the only ones with their label."""
    repeats: float
    """The share of rows whose k-th neighbour is an exact repeat."""
    no_information: bool | None
    """At most 3 standard deviations above `shuffled`. None with fewer than two shuffles."""
    saturated: bool
    """At 95% of `ceiling` or more, so the true value may be higher."""
    mostly_repeats: bool
    """Most rows are exact repeats, so any one-to-one function of them would score the same."""


def mutual_information(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    k: int = 3,
    discrete_x: bool = False,
    discrete_y: bool = False,
    discrete_given: bool = False,
    shuffles: int = 20,
    seed: int = 0,
) -> Estimate:
    """Estimate I(X; Y), or I(X; Y | W), in nats, from nearest neighbours.

    Args:
        x, y: NumPy arrays or tensors, with samples on the first axis. If one is on a GPU, so is
            the work.
        given: W, in the same form.
        k: Which neighbour sets each row's radius.
        discrete_x, discrete_y, discrete_given: Whether that variable holds labels. Integers are
            not taken for labels unless this says so.
        shuffles: How many shuffles of Y give the level of no information.
        seed: The seed of those shuffles.
    """
    if given is None and discrete_given:
        raise UserError("discrete_given is set, but nothing is given.")
    inputs = {"x": x, "y": y} | ({} if given is None else {"given": given})
    arrays = {name: as_array(values, name) for name, values in inputs.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise UserError(f"the arrays must have the same number of rows, but {lengths}.")
    check_settings(k=k, shuffles=shuffles, seed=seed)
    _check_enough(len(arrays["x"]), k)
    check_row_limit(len(arrays["x"]))
    on_gpu = [each.device for each in inputs.values() if getattr(each, "is_cuda", False)]
    device = on_gpu[0] if on_gpu else torch.device("cpu")

    w = None if given is None else variable(arrays["given"], "given", discrete_given, device)
    within = w if isinstance(w, Labels) else None
    first = variable(arrays["x"], "x", discrete_x, device, within)
    second = variable(arrays["y"], "y", discrete_y, device, within)
    return information(first, second, w, k=k, shuffles=shuffles, seed=seed)


def variable(
    values: NDArray[Any],
    name: str,
    discrete: bool,
    device: torch.device,
    within: Labels | None = None,
) -> Variable:
    """An array, ready for `information`. `within` is the discrete W that it will be given."""
    if values.size == 0:
        raise UserError(f"{name} has shape {values.shape}, which holds no values.")
    if discrete:
        return Labels(values, device)
    if values.dtype.kind in "US":
        raise UserError(f"{name} holds text. If those are labels, mark it as discrete.")
    return Points(values, device, within)


def information(
    x: Variable, y: Variable, w: Variable | None = None, *, k: int, shuffles: int, seed: int
) -> Estimate:
    """`mutual_information` for prepared variables, whose distances can serve many estimates."""
    conditions = [] if w is None else [w]
    rows, ranks = usable_rows([x, y, *conditions], k)
    _check_enough(len(rows), k, dropped=len(x) - len(rows))
    nats, repeats = estimate(x, y, w, rows, ranks)

    ceiling = None
    if not isinstance(w, Points):
        ceiling = min(estimate(each, each, w, rows, ranks).nats for each in (x, y))

    generator, null = np.random.default_rng(seed), []
    with progress("shuffling", shuffles, "shuffles") as task:
        for _ in range(shuffles):
            other = y.take(_shuffle(y, w, generator))
            kept, kept_ranks = usable_rows([x, other, *conditions], k)
            null.append(estimate(x, other, w, kept, kept_ranks).nats if len(kept) else 0.0)
            task.advance()
    shuffled = float(np.mean(null)) if null else None
    std = float(np.std(null, ddof=1)) if len(null) > 1 else None
    no_information = None
    if shuffled is not None and std is not None:
        no_information = nats <= shuffled + _STDS * std + 1e-12

    return Estimate(
        nats=nats,
        shuffled=shuffled,
        shuffled_deviation=std,
        ceiling=ceiling,
        rows=len(rows),
        dropped=len(x) - len(rows),
        repeats=repeats,
        no_information=no_information,
        saturated=ceiling is not None and ceiling > 0 and nats >= _SATURATION * ceiling,
        mostly_repeats=repeats > 0.5 and bool(ranks.any()),
    )


def as_fields(estimate: Estimate) -> EstimateFields:
    return cast(EstimateFields, asdict(estimate))


def check_settings(**settings: int) -> None:
    """Refuse what is not a whole number, or is below 1 (below 0, for shuffles and the seed)."""
    for name, value in settings.items():
        least = 0 if name in ("shuffles", "seed") else 1
        if not isinstance(value, Integral) or int(value) < least:
            raise UserError(f"{name} must be a whole number of at least {least}, not {value}.")


def check_row_limit(rows: int) -> None:
    """Refuse more rows than the estimator takes."""
    if rows > MOST_ROWS:
        raise UserError(
            f"the estimator takes at most {MOST_ROWS:,} rows, not {rows:,}. Draw a random subset."
        )


def _shuffle(y: Variable, w: Variable | None, generator: np.random.Generator) -> torch.Tensor:
    """A random order of the rows, which moves none out of its label of a discrete W."""
    labels = w.index.cpu().numpy() if isinstance(w, Labels) else np.zeros(len(y))
    order = np.empty(len(y), np.int64)
    order[np.argsort(labels, kind="stable")] = np.lexsort((generator.random(len(y)), labels))
    return torch.from_numpy(order).to(y.index.device)


def _check_enough(rows: int, k: int, dropped: int = 0) -> None:
    if rows <= k:
        cause = f" {dropped:,} more are each the only one with their label." if dropped else ""
        raise TooFewRowsError(f"k = {k} needs more than {k} usable rows, not {rows}.{cause}")
