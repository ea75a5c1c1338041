"""Roughly how much memory and disk a run needs, known before it starts."""

import math
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from repscope.agents.on_policy.model import ActorCritic
from repscope.networks.chunks import default_chunk_size
from repscope.runs.config import Config

_PROCESS = 450 * 2**20  # Python, PyTorch and a simulator
_ACTIVATION_BYTES_A_PIXEL = 500  # IMPALA, forward and backward
_LOG_BYTES_A_ROW = 1200


@dataclass(frozen=True)
class Footprint:
    """Bytes."""

    training: int
    measuring: int
    disk: int
    """While it trains. A finished run without its checkpoints takes less."""

    @property
    def memory(self) -> int:
        return max(self.training, self.measuring)


def footprint(config: Config) -> Footprint:
    """An estimate for a run on the CPU, from the sizes of its largest arrays."""
    shape, actions = config.env.spaces()
    model = ActorCritic(config.agent, shape, actions, config.seed)
    weights, picture = sum(4 * each.numel() for each in model.parameters()), math.prod(shape)
    rollout = config.env.num_envs * config.agent.rollout_length
    chunk = config.runtime.chunk_size or default_chunk_size(shape, torch.device("cpu"))
    chunk = min(chunk, rollout // config.agent.minibatches)
    training = 5 * weights + rollout * (picture + 16 * model.acting.encoder.latent_size)
    training += chunk * shape[1] * shape[2] * _ACTIVATION_BYTES_A_PIXEL

    settings = config.measurement
    tables = 3 * 8 * min(settings.rows**2, 2**25)
    measuring = 2 * settings.steps * picture + 40 * settings.rows * picture + tables

    snapshots = config.total_steps // settings.interval + 1 if settings.interval else 0
    disk = (7 + snapshots) * weights + 2 * config.env.num_envs * picture
    disk += _LOG_BYTES_A_ROW * config.total_steps // rollout
    return Footprint(_PROCESS + training, _PROCESS + measuring, disk)


def machine_memory() -> int:
    """This machine's memory, or a container's limit if that is lower."""
    limits = [int(psutil.virtual_memory().total)]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        if Path(file).is_file() and (text := Path(file).read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def show_size(size: int) -> str:
    """Bytes, in decimal units."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
