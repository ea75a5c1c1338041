"""Frozen image models from Hugging Face as encoders, named as `hf:OWNER/MODEL` or `…@112px`."""

import hashlib
import inspect
import math
import re
from collections import OrderedDict
from functools import cache
from logging import ERROR
from typing import Any, Self, final

import torch
from torch import Tensor, nn

from repscope.components.seeding import seeded_torch
from repscope.errors import UserError, require_extra
from repscope.networks.image_processing import ImageProcessing
from repscope.networks.inputs import as_input

_NAME = re.compile(r"hf:([^@]+)(?:@([1-9]\d{1,2})(?:px)?)?")
_CACHE_BYTES, _BYTES_AN_ENTRY = 2**30, 200
_GPU_BATCH = 256


def read_name(name: str) -> tuple[str, int | None]:
    """The model's id or folder, and any size."""
    match = _NAME.fullmatch(name)
    if not match or "/" not in name:
        raise UserError(
            f"{name} is no pretrained encoder's name. Write hf:OWNER/MODEL, such as "
            "hf:facebook/dinov2-small. To resize images for it, add a size from 10 to 999, such "
            "as @112px."
        )
    return match[1], int(match[2]) if match[2] else None


def short_name(name: str) -> str:
    """What a table calls it."""
    model, size = read_name(name)
    return model.rstrip("/").rpartition("/")[2] + (f"@{size}px" if size else "")


@final
class Backbone:
    """One model at one size. It remembers the latents of the frames that it saw last."""

    def __init__(self, name: str) -> None:
        repository, size = read_name(name)
        self._model, processor = _download(repository)
        self._processing = ImageProcessing(name, processor, size)
        takes = inspect.signature(self._model.forward).parameters
        self._options = dict.fromkeys(takes.keys() & {"interpolate_pos_encoding"}, True)
        weights = self._model.state_dict()
        self._has_class_token = any(re.search("cls_token|class_embedding", key) for key in weights)
        digests = sorted(_digest(v) for key, v in weights.items() if "pooler" not in key)
        self.sha256 = hashlib.sha256(b"".join(digests)).hexdigest()
        try:
            with torch.no_grad(), seeded_torch(0):
                frame = 255 * torch.rand(1, 3, 8, 8, device="cpu", dtype=torch.float32)
                first, second = self.forward(frame), self.forward(frame)
        except (RuntimeError, TypeError, ValueError, AttributeError) as error:
            height, width = self._processing.shape
            raise UserError(
                f"{name} cannot encode images of {height} × {width} pixels: {error}"
            ) from None
        if not torch.equal(first, second):
            raise UserError(f"{name} gives other latents each time that it sees an image.")
        self.latent_size = first.shape[1]
        self._known: OrderedDict[bytes, bytes] = OrderedDict()

    def forward(self, frames: Tensor) -> Tensor:
        """The class token; or without one, the mean over positions. Nothing is cropped."""
        x = self._processing(frames)
        if next(self._model.parameters()).device != x.device:
            self._model.to(x.device)
        options: dict[str, Any] = dict(self._options)
        config = self._model.config
        if hasattr(config, "mask_ratio"):  # an MAE would drop random patches
            config.mask_ratio = 0.0
            patches = math.prod(side // config.patch_size for side in x.shape[2:])
            options["noise"] = torch.arange(patches).to(x).expand(len(x), -1)
        hidden: Tensor = self._model(pixel_values=x, **options).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        return hidden[:, 0] if self._has_class_token else hidden.mean(dim=1)

    @torch.no_grad()
    def remembered(self, frames: Tensor) -> Tensor:
        """`forward`, for each frame at most once.

        A CPU takes them one by one, as a latent's last bits depend on its batch. So a resumed run,
        which remembers nothing, is still exact.
        """
        known, keys = self._known, [_digest(frame) for frame in frames.cpu()]
        new = list({key: row for row, key in enumerate(keys) if key not in known}.values())
        step = 1 if frames.device.type == "cpu" else _GPU_BATCH
        for rows in (new[start : start + step] for start in range(0, len(new), step)):
            for row, latent in zip(rows, self.forward(frames[rows]).cpu(), strict=True):
                known[keys[row]] = latent.numpy().tobytes()
        joined = bytearray().join(known[key] for key in keys)
        for key in keys:
            known.move_to_end(key)
        while len(known) * (4 * self.latent_size + _BYTES_AN_ENTRY) > _CACHE_BYTES:
            known.popitem(last=False)
        return torch.frombuffer(joined, dtype=torch.float32).view(len(keys), -1).to(frames.device)


backbone = cache(Backbone)


@final
class PretrainedEncoder(nn.Module):
    """Each frame's latent, side by side. A run saves the model's hash, and not its weights."""

    def __init__(self, name: str, frame_channels: int | None = None) -> None:
        super().__init__()
        if frame_channels not in (None, 1, 3):
            raise UserError(f"{name} takes grey or RGB frames, not {frame_channels} channels.")
        self._name, self._channels = name, frame_channels
        self.latent_size = backbone(name).latent_size
        """Of one frame, unless `for_stacks` has set it."""
        digest = list(bytes.fromhex(backbone(name).sha256))
        self.register_buffer("sha256", torch.tensor(digest, dtype=torch.uint8))
        self.register_buffer("_model", torch.empty(0), persistent=False)

    def for_stacks(self, channels: int) -> Self:
        """Itself, as an agent's encoder of observations with so many channels."""
        self.latent_size *= channels // (self._channels or channels)
        return self

    def forward(self, images: Tensor) -> Tensor:
        channels = self._channels or (1 if images.shape[1] % 3 else 3)
        like, model = self.get_buffer("_model"), backbone(self._name)
        if not len(images):
            return like.new_zeros(0, self.latent_size)
        frames = as_input(images, like).reshape(-1, channels, *images.shape[2:])
        latents = (model.forward if frames.requires_grad else model.remembered)(frames)
        return latents.reshape(len(images), -1).to(like.dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        own = self.get_buffer("sha256").cpu()
        if not torch.equal(state_dict.get(f"{prefix}sha256", own).cpu(), own):
            raise UserError(
                f"{self._name} no longer has the weights that this run trained with. Name a folder "
                "that holds that version of the model."
            )
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _digest(tensor: Tensor) -> bytes:
    digest = hashlib.sha256(str(tensor.shape).encode())
    digest.update(tensor.detach().contiguous().numpy().data)
    return digest.digest()


@cache
def _download(repository: str) -> tuple[Any, Any]:
    """The model, and its image processor. No code and no pickle of the repository is run."""
    require_extra("A pretrained encoder", "pretrained", "transformers")
    from transformers import AutoImageProcessor, AutoModel
    from transformers.utils import logging

    _check_repository(repository)
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)  # it would list the classifier that is left out
    part = "image processor"
    try:
        processor = AutoImageProcessor.from_pretrained(repository, trust_remote_code=False)
        part = "weights"
        with seeded_torch(0):
            model, loading = AutoModel.from_pretrained(
                repository,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except (OSError, ValueError, ImportError) as error:
        raise UserError(
            f"found {repository}, but cannot load its {part}. It must be an image model of "
            f"transformers, with safetensors weights.\n  {_first_line(error)}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    missing = sorted(key for key in loading["missing_keys"] if "pooler" not in key)
    if missing:
        raise UserError(f"{repository} has no weights for {missing[0]}, which would be random.")
    model = getattr(model, "vision_model", model)  # of CLIP and the like
    return model.eval().requires_grad_(False), processor


def _check_repository(repository: str) -> None:
    """Refuse a model that cannot be found, or that belongs to timm."""
    from transformers import PreTrainedConfig

    try:
        config, _ = PreTrainedConfig.get_config_dict(repository)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot load the image model {repository}. Check its name. If this machine is "
            f"offline, run `hf download {repository} --local-dir models/NAME` on one that is not, "
            f"copy that folder here, and name it as hf:models/NAME.\n  {_first_line(error)}"
        ) from error
    if "pretrained_cfg" in config:
        raise UserError(
            f"{repository} is a timm model, and hf: loads only those of transformers, such as "
            "hf:microsoft/resnet-50. To use it, build it with timm in an encoder of your own, "
            "and name that as FILE.py:NAME."
        )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
