"""Which pixels each feature depends on, by integrated gradients (Sundararajan et al., 2017)."""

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
from repscope.analysis.encoding.models import Model, evaluating
from repscope.analysis.saliency.sheet import save_sheet
from repscope.components.seeding import seeded_torch
from repscope.errors import UserError
from repscope.system.progress import progress

PATHS = 4
"""How many other frames serve as each image's baselines."""
_PIXELS_A_CHUNK = {"cpu": 2**18, "cuda": 2**23}


@dataclass(frozen=True, kw_only=True)
class Saliency:
    """The attributions of each feature. Made by `saliency`."""

    observations: NDArray[Any]
    """[batch, channels, height, width]"""
    attributions: NDArray[np.float32]
    """[batch, features, channels, height, width], with their signs."""
    changes: NDArray[np.float64]
    """[batch, features]: each feature's value less its mean value at the baselines."""

    @property
    def totals(self) -> NDArray[np.float64]:
        """[features]: the sum of the absolute attributions, as a mean over the batch."""
        return np.asarray(np.abs(self.attributions).sum(axis=(2, 3, 4), dtype=float).mean(axis=0))

    @property
    def completeness_error(self) -> float:
        """How far the attributions are from adding up to `changes`, as a share of those.

        Exact integration gives 0. If it is above a few percent, raise `steps`.
        """
        missing = np.abs(self.attributions.sum(axis=(2, 3, 4), dtype=float) - self.changes).sum()
        return float(missing / max(np.abs(self.changes).sum(), missing, 1e-30))

    def share_within(self, masks: Any) -> float | None:
        """The share of all absolute attribution that lies within some masks, if there is any.

        `masks` is [batch, height, width], or has a mask for each channel like `observations`.
        """
        inside = as_array(masks, "masks").astype(bool)
        inside = inside[:, None] if inside.ndim == 3 else inside
        shape = self.observations.shape
        if inside.shape not in (shape, (shape[0], 1, *shape[2:])):
            raise UserError(f"masks of shape {np.shape(masks)} do not fit images of {shape}.")
        by_pixel = np.abs(self.attributions).sum(axis=1, dtype=float)
        return float((by_pixel * inside).sum() / by_pixel.sum()) if by_pixel.any() else None

    def save(
        self, path: str | Path, *, index: int = 0, title: str = "", frame_channels: int = 3
    ) -> Path:
        """Draw one observation's attributions as a PNG file, from the greatest total down.

        For a stack of three grey frames, pass `frame_channels=1`.
        """
        maps = np.abs(self.attributions[index]).sum(axis=1)
        named = {f"feature {number}": each for number, each in enumerate(maps)}
        return save_sheet(
            Path(path), self.observations[index], named, title, frame_channels=frame_channels
        )

    def _repr_png_(self) -> bytes:
        with TemporaryDirectory() as folder:
            return self.save(Path(folder, "saliency.png")).read_bytes()


def saliency(
    encoder: Model, observations: Any, *, baseline: Any = None, steps: int = 50
) -> Saliency:
    """Integrated gradients of each of an encoder's features, with Captum.

    Args:
        encoder: Any module or function, in PyTorch, from a float tensor
            [batch, channels, height, width], on the scale 0 to 255, to latents.
        observations: Images of that form, from one environment. A few are enough.
        baseline: Where the path to each image starts. By default, the attributions are the mean
            over paths from the other observations; a lone one has shifted copies of itself. Or
            give a number or an image, such as 0 for black, on which nothing black can matter.
        steps: Points at which the gradient is taken, over all of an image's paths.
    """
    images = as_array(observations, "observations")
    if images.ndim != 4 or not images.size:
        raise UserError(
            f"observations must be [batch, channels, height, width], not shape {images.shape}."
        )
    if baseline is None:
        return attribute(encoder, images, _other_frames(images), steps)
    try:
        starts = np.broadcast_to(as_array(np.asarray(baseline)[None], "baseline")[0], images.shape)
    except ValueError as error:
        raise UserError(f"baseline must be a number or an image: {error}") from error
    return attribute(encoder, images, starts[None], steps)


def attribute(
    encoder: Model, images: NDArray[Any], baselines: NDArray[Any], steps: int
) -> Saliency:
    """`saliency`, as the mean over paths from `baselines`, which is [paths, *images.shape]."""
    from captum.attr import IntegratedGradients

    if not isinstance(steps, Integral) or steps < 2:
        raise UserError(f"steps must be a whole number of at least 2, not {steps}.")
    paths, points = len(baselines), max(2, steps // len(baselines))
    with evaluating(encoder, "the encoder") as (call, like), torch.enable_grad():
        starts = torch.from_numpy(np.array(baselines)).to(like).flatten(0, 1)
        ends = torch.from_numpy(np.array(images)).to(like).repeat(paths, 1, 1, 1)

        def features(batch: Tensor) -> Tensor:
            with seeded_torch(0):  # so that an encoder which samples is one function
                latents: Tensor = call(batch).reshape(len(batch), -1)
            return latents

        def mean_over_paths(values: Tensor, name: str) -> NDArray[Any]:
            return as_array(values.unflatten(0, (paths, -1)).mean(dim=0), name)

        _check_differentiable(call, ends)
        with torch.no_grad():
            changes = mean_over_paths(features(ends) - features(starts), "the encoder's output")
        pixels = _PIXELS_A_CHUNK.get(like.device.type, _PIXELS_A_CHUNK["cpu"])
        chunk = max(len(ends), pixels // (ends.shape[2] * ends.shape[3]))
        method = IntegratedGradients(features)
        attributions = np.empty((*changes.shape, *images.shape[1:]), np.float32)
        with progress("attributing", changes.shape[1], "features") as task:
            for feature in range(changes.shape[1]):
                found = method.attribute(
                    ends, starts, target=feature, n_steps=points, internal_batch_size=chunk
                )
                attributions[:, feature] = mean_over_paths(found, "the encoder's gradient")
                task.advance()
    return Saliency(observations=images, attributions=attributions, changes=changes.astype(float))


def _other_frames(images: NDArray[Any]) -> NDArray[Any]:
    """For each image, some of the others. If all are alike, copies of it that are rolled about."""
    first, index = distinct_rows(images)
    if len(first) > 1:
        offsets = np.arange(1, min(len(first), PATHS + 1))[:, None]
        return np.asarray(images[first][(index + offsets) % len(first)])
    shares = np.arange(1, PATHS + 1) / (PATHS + 1)
    shifts = np.outer(shares, images.shape[2:]).round().astype(int)
    return np.stack([np.roll(images, shift, axis=(2, 3)) for shift in shifts])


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


def _check_differentiable(encoder: Model, inputs: Tensor) -> None:
    fix = (
        "saliency needs gradients, and none leads from the encoder's output to its input. Compute "
        "it in PyTorch, outside torch.no_grad(), with no detach(), numpy() or cast to integers."
    )
    try:
        inputs = inputs.clone().requires_grad_()
        latents = encoder(inputs)
    except RuntimeError as error:
        if "requires grad" not in str(error):
            raise
        raise UserError(fix) from error
    traced = isinstance(latents, Tensor) and latents.requires_grad
    if not traced or torch.autograd.grad(latents.sum(), inputs, allow_unused=True)[0] is None:
        raise UserError(fix)
