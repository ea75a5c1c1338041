"""What each feature depends on, by integrated gradients (Sundararajan et al., 2017)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.arrays import as_array, distinct_rows
from repscope.analysis.data.records import as_records, flat_entries
from repscope.analysis.encoding.models import Model, evaluating
from repscope.analysis.saliency.sheet import save_sheet
from repscope.components.observations import Observations, named, row_count, rows_at, unnamed
from repscope.components.seeding import seeded_torch
from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent
from repscope.system.progress import tracked

PATHS = 4
"""How many other frames serve as each image's baselines."""
_NUMBERS_A_CHUNK = {"cpu": 2**21, "cuda": 2**26}


@dataclass(frozen=True, kw_only=True)
class Saliency:
    """The attributions of each feature. Made by `saliency`."""

    observations: Any
    """[batch, ...], or a dictionary of such arrays."""
    attributions: Any
    """[batch, features, ...], with their signs. For a dictionary, by entry; labels have none."""
    changes: NDArray[np.float64]
    """[batch, features]: each feature's value less its mean value at the baselines."""

    @property
    def totals(self) -> NDArray[np.float64]:
        """[features]: the sum of the absolute attributions, as a mean over the batch."""
        return np.asarray(self._summed(np.abs).mean(axis=0))

    @property
    def completeness_error(self) -> float:
        """How far the attributions are from adding up to `changes`, as a share of those.

        Exact integration gives 0. If it is above a few percent, raise `steps`.
        """
        missing = np.abs(self._summed(np.asarray) - self.changes).sum()
        return float(missing / max(np.abs(self.changes).sum(), missing, 1e-30))

    def share_within(self, masks: Any) -> float | None:
        """The share of all absolute attribution that lies within some masks, if there is any.

        `masks` is [batch, height, width], or has a mask for each channel like `observations`.
        """
        inside = as_array(masks, "masks").astype(bool)
        inside = inside[:, None] if inside.ndim == 3 else inside
        images = [each for each in named(self.attributions).values() if each.ndim == 5]
        if len(images) != 1:
            raise UserError(f"masks need an observation with one image, not {len(images)}.")
        shape = images[0][:, 0].shape
        if inside.shape not in (shape, (shape[0], 1, *shape[2:])):
            raise UserError(f"masks of shape {np.shape(masks)} do not fit images of {shape}.")
        by_pixel = np.abs(images[0]).sum(axis=1, dtype=float)
        return float((by_pixel * inside).sum() / by_pixel.sum()) if by_pixel.any() else None

    def save(
        self, path: str | Path, *, index: int = 0, title: str = "", frame_channels: int = 3
    ) -> Path:
        """Draw the attributions as a PNG file.

        An image gets a map for each feature, of the observation `index`. A vector gets a bar for
        each of its numbers, over all features and observations.
        For a stack of three grey frames, pass `frame_channels=1`.
        """
        by_feature = {
            f"feature {number}": rows_at(self.attributions, (slice(None), number))
            for number in range(self.changes.shape[1])
        }
        return save_sheet(Path(path), self.observations, by_feature, title, index, frame_channels)

    def _summed(self, transform: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[np.float64]:
        """[batch, features]: over every number of every entry."""
        entries = named(self.attributions).values()
        flat = [transform(each).reshape(*self.changes.shape, -1) for each in entries]
        return np.sum([each.sum(axis=2, dtype=float) for each in flat], axis=0)  # type: ignore[no-any-return]

    def _repr_png_(self) -> bytes:
        with TemporaryDirectory() as folder:
            return self.save(Path(folder, "saliency.png")).read_bytes()


def saliency(
    encoder: Model, observations: Any, *, baseline: Any = None, steps: int = 50
) -> Saliency:
    """Integrated gradients of each of an encoder's features, with Captum.

    Args:
        encoder: Any module or function, in PyTorch, from observations to latents.
        observations: A few from one environment: an array or a dictionary of arrays, with the
            batch first. Labels, which are integers outside an image, have no gradient and are held.
        baseline: Where the path to each observation starts. By default, the attributions are the
            mean over paths from the other observations. A lone image has shifted copies of itself,
            and a lone vector zeros. Or give a number or an observation, such as 0 for black, on
            which nothing black can matter.
        steps: Points at which the gradient is taken, over all of an image's paths.

    Examples:
        This encoder's one feature is twice the first number, so only that number matters.

        >>> found = repscope.saliency(lambda x: 2 * x[:, :1], torch.ones(1, 3), baseline=0)
        >>> found.attributions.round(3).tolist()
        [[[2.0, 0.0, 0.0]]]
    """
    if isinstance(encoder, Recurrent):
        raise UserError(
            "saliency takes an encoder without memory. To hold a recurrent one at some state, pass "
            "a function such as lambda o: encoder(o, state.expand(len(o), -1))."
        )
    given = flat_entries(observations)
    entries = {name: as_array(each, f"observations {name}".strip()) for name, each in given.items()}
    for each in entries.values():
        if not each.size or (each.ndim == 3 and each.dtype == np.uint8):
            raise UserError(
                "observations must have the batch first, and images must be "
                f"[batch, channels, height, width], not shape {each.shape}."
            )
    if baseline is None:
        return attribute(encoder, unnamed(entries), _other_observations(entries), steps)
    starts = {}
    for name, each in entries.items():
        own = baseline.get(name, each) if isinstance(baseline, Mapping) else baseline
        try:
            starts[name] = np.broadcast_to(
                as_array(np.asarray(own)[None], "baseline")[0], each.shape
            )[None]
        except ValueError as error:
            raise UserError(f"baseline must be a number or an observation: {error}") from error
    return attribute(encoder, unnamed(entries), unnamed(starts), steps)


def attribute(
    encoder: Model, observations: Observations, baselines: Observations, steps: int
) -> Saliency:
    """`saliency`, as the mean over paths from `baselines`, which are [paths, batch, ...]."""
    from captum.attr import IntegratedGradients

    if not isinstance(steps, Integral) or steps < 2:
        raise UserError(f"steps must be a whole number of at least 2, not {steps}.")
    entries, paths = named(observations), row_count(baselines)
    held = [name for name, each in entries.items() if each.dtype.kind == "i" and each.ndim < 4]
    moved = [name for name in entries if name not in held]
    if not moved:
        raise UserError("saliency needs gradients, and an observation of labels alone has none.")
    with evaluating(encoder, "the encoder") as (call, like), torch.enable_grad():

        def tensor(values: NDArray[Any]) -> Tensor:
            return torch.from_numpy(np.array(values)).to(like)

        def features(*inputs: Tensor) -> Tensor:
            by_name = dict(zip(moved + held, inputs, strict=True))
            with seeded_torch(0):  # so that an encoder which samples is one function
                latents = call(unnamed({name: by_name[name] for name in entries}))
            return torch.as_tensor(latents).reshape(len(inputs[0]), -1)

        def of_every_entry(*inputs: Tensor) -> Tensor:
            """Captum needs a gradient for each entry, even for one that the encoder ignores."""
            return features(*inputs) + sum(0 * each.sum() for each in inputs[: len(moved)])

        def mean_over_paths(values: Tensor, name: str) -> NDArray[Any]:
            return as_array(values.unflatten(0, (paths, -1)).mean(dim=0), name)

        starts = tuple(tensor(named(baselines)[name]).flatten(0, 1) for name in moved)
        ends, labels = (
            tuple(torch.cat([tensor(entries[name])] * paths) for name in names)
            for names in (moved, held)
        )
        _check_differentiable(features, ends, labels)
        with torch.no_grad():
            difference = features(*ends, *labels) - features(*starts, *labels)
        changes = mean_over_paths(difference, "the encoder's output")
        numbers = _NUMBERS_A_CHUNK.get(like.device.type, _NUMBERS_A_CHUNK["cpu"])
        chunk = max(len(ends[0]), numbers // sum(each[0].numel() for each in ends))
        method = IntegratedGradients(of_every_entry)
        found = {k: np.empty(changes.shape + entries[k].shape[1:], np.float32) for k in moved}
        for feature in tracked(range(changes.shape[1]), "attributing", "features"):
            by_entry = method.attribute(
                ends,
                starts,
                target=feature,
                additional_forward_args=labels or None,
                n_steps=max(2, steps // paths),
                internal_batch_size=chunk,
            )
            for name, own in zip(moved, by_entry, strict=True):
                found[name][:, feature] = mean_over_paths(own, "the encoder's gradient")
    return Saliency(
        observations=observations, attributions=unnamed(found), changes=changes.astype(float)
    )


def _other_observations(entries: dict[str, NDArray[Any]]) -> Observations:
    """For each observation, some of the others. If all are alike, copies that are rolled about."""
    first, index = distinct_rows(as_records(unnamed(entries)))
    if len(first) > 1:
        offsets = np.arange(1, min(len(first), PATHS + 1))[:, None]
        return rows_at(unnamed(entries), first[(index + offsets) % len(first)])

    def rolled(entry: NDArray[Any]) -> NDArray[Any]:
        if entry.ndim != 4:
            return np.zeros((PATHS, *entry.shape))
        shares = np.arange(1, PATHS + 1) / (PATHS + 1)
        shifts = np.outer(shares, entry.shape[2:]).round().astype(int)
        return np.stack([np.roll(entry, shift, axis=(2, 3)) for shift in shifts])

    return unnamed({name: rolled(each) for name, each in entries.items()})


def gradient_share(encoder: Model, images: NDArray[Any], masks: NDArray[np.bool_]) -> float | None:
    """The share of Σ |∂ feature / ∂ pixel| that lies within masks. It needs no baseline.

    The images get a grey level of noise. On exact black, a ReLU with no bias is at its kink and
    passes no gradient, so an untrained encoder would seem to look only at the body.
    """
    noisy = images + np.random.default_rng(0).standard_normal(images.shape)
    with evaluating(encoder, "the encoder") as (call, like), torch.enable_grad():
        inputs = torch.from_numpy(noisy).to(like).requires_grad_()
        total = torch.zeros_like(inputs)
        for feature in call(inputs).reshape(len(images), -1).sum(dim=0):
            total += torch.autograd.grad(feature, inputs, retain_graph=True)[0].abs()
    by_pixel = total.double().cpu().numpy()
    return float(by_pixel[masks].sum() / by_pixel.sum()) if by_pixel.any() else None


def _check_differentiable(encoder: Model, moved: Sequence[Tensor], held: Sequence[Tensor]) -> None:
    fix = (
        "saliency needs gradients, and none leads from the encoder's output to its input. Compute "
        "it in PyTorch, outside torch.no_grad(), with no detach(), numpy() or cast to integers."
    )
    try:
        inputs = [each.clone().requires_grad_() for each in moved]
        latents = encoder(*inputs, *held)
    except RuntimeError as error:
        if "requires grad" not in str(error):
            raise
        raise UserError(fix) from error
    if not latents.requires_grad:
        raise UserError(fix)
    if all(each is None for each in torch.autograd.grad(latents.sum(), inputs, allow_unused=True)):
        raise UserError(fix)
