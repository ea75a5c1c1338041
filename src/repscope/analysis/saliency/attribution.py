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

from repscope.analysis.arrays import as_array
from repscope.analysis.models import Model, evaluating
from repscope.analysis.saliency.sheet import save_sheet
from repscope.errors import UserError
from repscope.progress import progress

_PIXELS_A_CHUNK = {"cpu": 2**18, "cuda": 2**23}


@dataclass(frozen=True, kw_only=True)
class Saliency:
    """The attributions of each feature. Made by `saliency`."""

    observations: NDArray[Any]
    """[batch, channels, height, width]"""
    attributions: NDArray[np.float32]
    """[batch, features, channels, height, width], with their signs."""
    changes: NDArray[np.float64]
    """[batch, features]: each feature's value less its value at the baseline."""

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


def saliency(encoder: Model, observations: Any, *, baseline: Any = 0, steps: int = 50) -> Saliency:
    """Integrated gradients of each of an encoder's features, with Captum.

    Args:
        encoder: Any module or function, in PyTorch, from a float tensor
            [batch, channels, height, width], on the scale 0 to 255, to latents.
        observations: Images of that form. A few are enough.
        baseline: Where the path to each image starts: a number, or an image. 0 is black.
        steps: Points along the path, at which the gradient is taken.
    """
    from captum.attr import IntegratedGradients

    if not isinstance(steps, Integral) or steps < 2:
        raise UserError(f"steps must be a whole number of at least 2, not {steps}.")
    images = as_array(observations, "observations")
    if images.ndim != 4 or not images.size:
        raise UserError(
            f"observations must be [batch, channels, height, width], not shape {images.shape}."
        )
    try:
        starts = np.broadcast_to(as_array(np.asarray(baseline)[None], "baseline")[0], images.shape)
    except ValueError as error:
        raise UserError(f"baseline must be a number or an image: {error}") from error

    with evaluating(encoder, "the encoder") as (call, like), torch.enable_grad():
        inputs, baselines = (torch.from_numpy(np.array(each)).to(like) for each in (images, starts))

        def features(batch: Tensor) -> Tensor:
            latents: Tensor = call(batch).reshape(len(batch), -1)
            return latents

        _check_differentiable(call, inputs)
        with torch.no_grad():
            changes = as_array(features(inputs) - features(baselines), "the encoder's output")
        pixels = _PIXELS_A_CHUNK.get(like.device.type, _PIXELS_A_CHUNK["cpu"])
        chunk = max(len(inputs), pixels // (inputs.shape[2] * inputs.shape[3]))
        method = IntegratedGradients(features)
        attributions = np.empty((*changes.shape, *images.shape[1:]), np.float32)
        with progress("attributing", changes.shape[1], "features") as task:
            for feature in range(changes.shape[1]):
                found = method.attribute(
                    inputs, baselines, target=feature, n_steps=steps, internal_batch_size=chunk
                )
                attributions[:, feature] = as_array(found, "the encoder's gradient")
                task.advance()
    return Saliency(observations=images, attributions=attributions, changes=changes.astype(float))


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
        latents = encoder(inputs := inputs.clone().requires_grad_())
    except RuntimeError as error:
        if "requires grad" not in str(error):
            raise
        raise UserError(fix) from error
    traced = isinstance(latents, Tensor) and latents.requires_grad
    if not traced or torch.autograd.grad(latents.sum(), inputs, allow_unused=True)[0] is None:
        raise UserError(fix)
