"""Mutual information between arrays, with what is needed to read it."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.arrays import aligned_arrays, normal_scores
from repscope.analysis.estimators.diagnostics import copies_as_groups, has_heavy_tails
from repscope.analysis.estimators.ksg import estimates, usable_rows
from repscope.analysis.estimators.shuffles import shuffled_rows
from repscope.analysis.estimators.variables import Labels, Points, Variable
from repscope.analysis.results import EstimateFields
from repscope.components.settings import MOST_ROWS, MOST_SHUFFLES
from repscope.errors import UserError
from repscope.system.progress import progress

_AT_A_TIME = 32
_STDS = 3
SATURATION = 0.95


class TooFewRowsError(UserError):
    """There are not enough rows, or groups of them, for an estimate."""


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
    """The rows left out, as no other row, or no other group, has their label."""
    repeats: float
    """The share of rows whose k-th neighbour is an exact repeat."""
    no_information: bool | None
    """At most 3 standard deviations above `shuffled`. None with fewer than two shuffles."""
    saturated: bool
    """At 95% of `ceiling` or more, so the true value may be higher."""
    mostly_repeats: bool
    """Most rows are exact repeats, so any one-to-one function of them would score the same."""
    heavy_tails: bool = False
    """Outliers set a variable's scale, which can hide information."""
    ranked: bool = False
    """A variable had heavy tails, so its ranks were measured, which hold the same information."""
    repeated_rows: bool = False
    """Many rows are copies, so each set of them was made a group and counts as one row."""
    serial_rows: bool = False
    """Rows follow on in time in both X and Y, which passes for information. Pass `groups`."""


def mutual_information(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    groups: Any = None,
    k: int = 3,
    discrete_x: bool = False,
    discrete_y: bool = False,
    discrete_given: bool = False,
    shuffles: int = 20,
    seed: int = 0,
) -> Estimate:
    """Estimate I(X; Y), or I(X; Y | W), in nats, from nearest neighbours.

    A variable with heavy tails is replaced by its ranks, and masked rows are left out.

    Args:
        x: A NumPy array or a tensor, with samples on the first axis.
        y: The same. If either is on a GPU, so is the work.
        given: W, in the same form. If it is continuous, Y is shuffled among near neighbours in it.
        groups: A label for each row, such as its episode. A row's own group is left out of its
            neighbours, and shuffles move whole groups, whose rows should be in order of time.
        k: Which neighbour sets each row's radius.
        discrete_x: Whether x holds labels. Integers are not taken for labels unless this says so.
        discrete_y: Whether y does.
        discrete_given: Whether W does.
        shuffles: How many shuffles of Y give the level of no information.
        seed: The seed of those shuffles.

    Examples:
        Two normal variables with a correlation of 0.8 share 0.51 nats.

        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> round(repscope.mutual_information(x, 0.8 * x + 0.6 * noise).nats, 1)
        0.5
    """
    if given is None and discrete_given:
        raise UserError("discrete_given is set, but there is no given= array to condition on.")
    inputs = {"x": x, "y": y} | ({} if given is None else {"given": given})
    arrays = aligned_arrays(**inputs, **({} if groups is None else {"groups": groups}))
    check_settings(k=k, shuffles=shuffles, seed=seed)
    _check_enough(len(arrays["x"]), k)
    check_row_limit(len(arrays["x"]))
    on_gpu = [each.device for each in inputs.values() if getattr(each, "is_cuda", False)]
    device = on_gpu[0] if on_gpu else torch.device("cpu")

    discrete = {"x": discrete_x, "y": discrete_y, "given": discrete_given}
    for name in inputs:
        check_values(arrays[name], name, discrete[name])
    continuous = [name for name in inputs if not discrete[name]]
    heavy = [name for name in continuous if has_heavy_tails(arrays[name])]
    arrays |= {name: normal_scores(arrays[name]) for name in heavy}
    copies = None
    if groups is None:
        labels = [arrays[name] for name in inputs if discrete[name]]
        copies = copies_as_groups([arrays[name] for name in continuous], labels)

    w = None if given is None else variable(arrays["given"], "given", discrete_given, device)
    within = w if isinstance(w, Labels) else None
    first = variable(arrays["x"], "x", discrete_x, device, within)
    second = variable(arrays["y"], "y", discrete_y, device, within)
    found = information(
        first, second, w, k=k, shuffles=shuffles, seed=seed, groups=arrays.get("groups", copies)
    )
    return replace(found, ranked=bool(heavy), repeated_rows=copies is not None)


def check_values(values: NDArray[Any], name: str, discrete: bool) -> None:
    """Refuse an empty array, and text that is not marked as labels."""
    if values.size == 0:
        raise UserError(f"{name} has shape {values.shape}, which holds no values.")
    if not discrete and values.dtype.kind in "US":
        raise UserError(f"{name} holds text. If those are labels, mark it as discrete.")


def variable(
    values: NDArray[Any],
    name: str,
    discrete: bool,
    device: torch.device,
    within: Labels | None = None,
) -> Variable:
    """An array, ready for `information`. `within` is the discrete W that it will be given."""
    check_values(values, name, discrete)
    return Labels(values, device) if discrete else Points(values, device, within)


def information(
    x: Variable,
    y: Variable,
    w: Variable | None = None,
    *,
    k: int,
    shuffles: int,
    seed: int,
    groups: NDArray[Any] | None = None,
    exclude_groups: bool = True,
    order: NDArray[Any] | None = None,
) -> Estimate:
    """`mutual_information` for prepared variables, whose distances can serve many estimates.

    Without `exclude_groups`, the groups change the shuffles alone. `order` is each row's time
    within its group, if the rows do not come in that order.
    """
    numbers = None if groups is None else _number_groups(groups, x.index.device)
    window = numbers if exclude_groups else None
    if window is not None and not window.any():
        raise TooFewRowsError(
            "all rows lie in one group, so none has a neighbour in another. Give rows from "
            "several groups, or leave groups out."
        )
    conditions = [] if w is None else [w]
    rows, ranks = usable_rows([x, y, *conditions], k, window)
    _check_enough(len(rows), k, dropped=len(x) - len(rows), grouped=window is not None)
    generator, null = np.random.default_rng(seed), list[float]()
    passes = shuffles + (1 if isinstance(w, Points) else 3)
    with progress("finding neighbours", passes * len(rows), "rows") as task:
        counted = partial(estimates, w=w, groups=window, tick=task.advance)
        ceilings = [] if isinstance(w, Points) else [(x, x), (y, y)]
        orders = islice(shuffled_rows(y, w, numbers, order, generator), shuffles)
        together, found = [(x, y), *ceilings], []
        for moved in orders:
            other = y.take(torch.from_numpy(moved).to(y.index.device))
            kept, kept_ranks = usable_rows([x, other, *conditions], k, window)
            if torch.equal(kept, rows) and torch.equal(kept_ranks, ranks):
                together.append((x, other))
            elif len(kept):
                null.append(counted([(x, other)], rows=kept, k=kept_ranks)[0].nats)
            else:
                null.append(0.0)
        for start in range(0, len(together), _AT_A_TIME):
            found += counted(together[start : start + _AT_A_TIME], rows=rows, k=ranks)
    (nats, repeats), others = found[0], [each.nats for each in found[1:]]
    ceiling = min(others[: len(ceilings)], default=None)
    null += others[len(ceilings) :]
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
        saturated=ceiling is not None and ceiling > 0 and nats >= SATURATION * ceiling,
        mostly_repeats=repeats > 0.5 and bool(ranks.any()),
        heavy_tails=any(each.heavy_tails for each in (x, y, *conditions)),
        serial_rows=groups is None and x.serial and y.serial,
    )


def as_fields(estimate: Estimate) -> EstimateFields:
    return cast(EstimateFields, asdict(estimate))


def check_settings(**settings: int) -> None:
    """Refuse what is not a whole number, or is below 1 (below 0, for shuffles and the seed)."""
    for name, value in settings.items():
        least = 0 if name in ("shuffles", "seed") else 1
        if not isinstance(value, Integral) or int(value) < least:
            raise UserError(f"{name} must be a whole number of at least {least}, not {value}.")
        if name == "shuffles" and value > MOST_SHUFFLES:
            raise UserError(f"shuffles must be at most {MOST_SHUFFLES:,}.")


def check_row_limit(rows: int) -> None:
    """Refuse more rows than the estimator takes."""
    if rows > MOST_ROWS:
        raise UserError(
            f"the estimator takes at most {MOST_ROWS:,} rows, not {rows:,}. Draw a random subset."
        )


def _number_groups(groups: NDArray[Any], device: torch.device) -> torch.Tensor:
    check_values(groups, "groups", discrete=True)
    return Labels(groups, device).index


def _check_enough(rows: int, k: int, dropped: int = 0, grouped: bool = False) -> None:
    if rows <= k:
        why = (
            "have a label that no other group has"
            if grouped
            else "are each the only one with their label"
        )
        cause = f" {dropped:,} more {why}." if dropped else ""
        raise TooFewRowsError(f"k = {k} needs more than {k} usable rows, not {rows}.{cause}")
