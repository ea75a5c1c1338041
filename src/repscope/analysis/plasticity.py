"""Signs that a network is losing its ability to learn, for each of its layers.

The ranks are those of Roy and Vetterli (2007), Yang et al. (2020), Kumar et al. (2021) and Lyle et
al. (2022). Dormancy is that of Sokar et al. (2023), and dead units those of Moalla et al. (2024).
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from repscope.analysis.arrays import as_array
from repscope.analysis.data.records import as_records, flat_entries
from repscope.analysis.encoding.models import as_tensors, evaluating
from repscope.analysis.geometry.shape import rank_of_values, share_below
from repscope.components.observations import unnamed
from repscope.components.seeding import seeded_torch
from repscope.errors import UserError
from repscope.networks.watching import Activation, watching

_MOST_OF_THE_SUM, _LEAST_SINGULAR_VALUE, _LEAST_STD = 0.99, 0.01, 0.001
_ROUNDING = 1e-6
_POSITIONS = 16  # of each feature map, that count as rows for the ranks
_CHUNK_ROWS = 256
_FITTING_RATE, _FITTING_ROWS = 1e-3, 64


class LayerHealth(TypedDict, total=False):
    """What `diagnose` finds at one nonlinearity. Φ is its output, with a row an observation."""

    effective_rank: float
    """exp of the entropy of the singular values of the centred Φ."""
    pca_rank: float
    """The fewest squared singular values that reach 99% of their sum."""
    srank: float
    """The fewest singular values that reach 99% of their sum."""
    feature_rank: float
    """How many singular values of Φ / √rows exceed 0.01. It alone depends on the scale."""
    rank_cap: float
    """The most that a rank can be: the fewer of the rows and the units."""
    dormant_share: float
    """Of units whose mean |activation| is at most 0.025 of the layer's."""
    dead_share: float
    """Of ReLU units that are always 0; or of other units, whose std is under 0.001."""
    preactivation_norm: float
    """The mean L2 norm of a row before the nonlinearity."""
    weight_norm: float
    """The L2 norm of the weights and bias of the layer before it."""
    gradient_norm: float
    """That of their gradient, if they have one."""


def diagnose(module: nn.Module, observations: Any) -> dict[str, LayerHealth]:
    """The ranks, idle units and norms at every nonlinearity that a module's call passes through.

    The result is by the names in `named_modules()`. Nothing in the module changes. A feature map's
    units are its channels, and its positions count as further rows.

    Args:
        module: Any module whose nonlinearities are modules too, such as `nn.ReLU()`.
        observations: Its input, with the batch first. Give more rows than a layer has units.

    Examples:
        >>> network = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> list(repscope.diagnose(network, torch.randn(64, 4)))
        ['1']
    """
    records = _checked(module, observations)
    with evaluating(module, "the module") as (call, like), seeded_torch(0):
        chunks = np.array_split(records, -(-len(records) // _CHUNK_ROWS))
        found = by_layer(module, [as_tensors(each, like) for each in chunks], call)
    if not found:
        raise UserError(
            "the module has no nonlinearity that repscope can watch. Use modules such as "
            "nn.ReLU(), and not functions such as torch.relu."
        )
    return found


def capacity(module: nn.Module, observations: Any, *, steps: int = 200, seed: int = 0) -> float:
    """How badly a module fits a new target (Lyle et al., 2022). Lower is more plastic.

    A copy takes `steps` steps of Adam towards the standardised outputs of a freshly initialised
    module. The result is the mean squared error that is left, so 1 is no better than a constant.

    Args:
        module: Any module whose layers have `reset_parameters`. It is left as it was.
        observations: Its input, with the batch first.
        steps: The budget. Results compare only at equal steps, and on the same observations.
        seed: The seed of the target.

    Examples:
        >>> network = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 2))
        >>> repscope.capacity(network, torch.randn(256, 4)) < 0.5
        True
    """
    records = _checked(module, observations)
    fresh = copy.deepcopy(module)
    with seeded_torch(seed):
        for layer in (each for each in fresh.modules() if hasattr(each, "reset_parameters")):
            layer.reset_parameters()  # type: ignore[operator]
    like = next(module.parameters())

    def run(network: nn.Module, rows: NDArray[np.int64]) -> Tensor:
        outputs = network(as_tensors(records[rows], like))
        return outputs if isinstance(outputs, Tensor) else outputs[0]

    return loss_left(module, fresh, run, len(records), steps)


@torch.no_grad()
def by_layer(
    network: nn.Module,
    chunks: Iterable[Any],
    run: Callable[[Any], object],
    gradients: Mapping[Tensor, Tensor | None] | None = None,
) -> dict[str, LayerHealth]:
    """`diagnose`, for the passes `run(chunk)`. By default, gradients are those that it holds."""
    tallies: dict[str, _Tally] = {}
    for chunk in chunks:
        with watching(network, lambda each: tallies.setdefault(each.name, _Tally(each)).add(each)):
            run(chunk)
    return {
        name: {**tally.health(), **(norms(tally.layer, gradients) if tally.layer else {})}
        for name, tally in tallies.items()
    }


def norms(layer: nn.Module, gradients: Mapping[Tensor, Tensor | None] | None) -> LayerHealth:
    """Of one layer's parameters, and of their gradient."""
    own = list(layer.parameters())
    found: LayerHealth = {"weight_norm": _norm(own)}
    of_own = [each.grad if gradients is None else gradients.get(each) for each in own]
    known = [each for each in of_own if each is not None]
    if known:
        found["gradient_norm"] = _norm(known)
    return found


def ranks(features: NDArray[Any]) -> LayerHealth:
    """The four ranks of Φ, [rows, units]."""
    features = features.astype(np.float64)
    values = _singular_values(features)
    varies = np.ptp(features, axis=0) > _ROUNDING * np.abs(features).max()
    centred = _singular_values((features - features.mean(axis=0)) * varies)

    def fewest_to_reach(terms: NDArray[np.float64]) -> int:
        return int((terms.cumsum() < _MOST_OF_THE_SUM * terms.sum()).sum() + terms.any())

    return {
        "effective_rank": rank_of_values(centred),
        "pca_rank": fewest_to_reach(values**2),
        "srank": fewest_to_reach(values),
        "feature_rank": int((values / np.sqrt(len(features)) > _LEAST_SINGULAR_VALUE).sum()),
        "rank_cap": min(features.shape),
    }


def loss_left(
    network: nn.Module,
    fresh: nn.Module,
    run: Callable[[nn.Module, NDArray[np.int64]], Tensor],
    rows: int,
    steps: int,
) -> float:
    """`capacity`, where `run(network, row numbers)` gives the outputs."""
    learner, generator = copy.deepcopy(network).eval(), np.random.default_rng(0)
    chunks = np.array_split(np.arange(rows), -(-rows // _FITTING_ROWS))

    @torch.no_grad()
    def all_outputs(module: nn.Module) -> Tensor:
        return torch.cat([run(module, chunk) for chunk in chunks])

    with seeded_torch(0), torch.enable_grad():
        targets = all_outputs(fresh.eval()).reshape(rows, -1)
        # An output that ignores the observation, such as a policy's log std, has nothing to fit.
        varies = (targets != targets[0]).any(dim=0)
        targets = ((targets - targets.mean(dim=0)) / (targets.std(dim=0) + 1e-8))[:, varies]

        def error(outputs: Tensor, wanted: Tensor) -> Tensor:
            return (outputs.reshape(len(wanted), -1)[:, varies] - wanted).square().mean()

        adam = torch.optim.Adam(learner.parameters(), _FITTING_RATE)
        for _ in range(steps):
            batch = generator.choice(rows, min(rows, _FITTING_ROWS), replace=False)
            adam.zero_grad()
            torch.autograd.backward(error(run(learner, batch), targets[batch]))
            adam.step()
        return float(error(all_outputs(learner), targets))


class _Tally:
    """What is kept of one nonlinearity's activations, chunk after chunk."""

    def __init__(self, first: Activation) -> None:
        self.layer, self._is_relu = first.layer, isinstance(first.module, nn.ReLU | nn.ReLU6)
        self._rows: list[NDArray[Any]] = []
        self._norms: list[Tensor] = []
        self._sums: list[Tensor] = []
        """For each chunk and unit: the count, and the sums of |h|, h and h²."""

    def add(self, activation: Activation) -> None:
        values = activation.by_unit(activation.after)
        values = values.reshape(len(values), -1, values.shape[-1] if values.ndim > 1 else 1)
        spread = torch.linspace(0, values.shape[1] - 1, min(values.shape[1], _POSITIONS)).long()
        self._rows.append(values[:, spread].flatten(0, 1).double().cpu().numpy())
        self._norms.append(activation.before.reshape(len(values), -1).double().norm(dim=1).cpu())
        flat = values.flatten(0, 1).double()
        sums = [flat.abs().sum(0), flat.sum(0), flat.square().sum(0)]
        self._sums.append(torch.stack([torch.full_like(sums[0], len(flat)), *sums]).cpu())

    def health(self) -> LayerHealth:
        count, *sums = torch.stack(self._sums).sum(dim=0).numpy()
        activity, mean, square = np.array(sums) / count
        if not np.isfinite(square).all():
            raise UserError("a layer's activations hold NaN or infinity, so they have no rank.")
        dead = activity == 0 if self._is_relu else square - mean**2 < _LEAST_STD**2
        return {
            **ranks(np.concatenate(self._rows)),
            "dormant_share": share_below(activity),
            "dead_share": float(dead.mean()),
            "preactivation_norm": float(torch.cat(self._norms).mean()),
        }


def _singular_values(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """From the greatest down, by way of the smaller Gram matrix, which is much quicker."""
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    squares = np.linalg.eigvalsh(gram)[::-1]
    return np.sqrt(np.where(squares > _ROUNDING**2 * squares[0], squares, 0))


def _norm(tensors: list[Any]) -> float:
    return float(torch.stack([each.detach().double().norm() for each in tensors]).norm())


def _checked(module: object, observations: Any) -> NDArray[Any]:
    if not isinstance(module, nn.Module):
        raise UserError(f"this takes a torch.nn.Module, not a {type(module).__name__}.")
    entries = {k: as_array(v, "observations") for k, v in flat_entries(observations).items()}
    records = as_records(unnamed(entries))
    if len(records) < 2:
        raise UserError(
            f"this needs several observations, with the batch first, not {len(records)}."
        )
    return records
